import { createRoute } from "@hono/zod-openapi";
import { attempt } from "es-toolkit";
import { clientOf } from "../anonymous/address.ts";
import { MeteredRuntime, ROWS_PER_OBJECT_CALL } from "../anonymous/metered-runtime.ts";
import { bearerToken, bearsToken, READ_TOKENS, unauthorized } from "../auth.ts";
import type { Api } from "../context.ts";
import { ApiError } from "../errors.ts";
import { errors } from "../schemas.ts";
import { AUDIENCE_HEADER, CLIENT_HEADER } from "../websocket/audience.ts";
import { SUBPROTOCOL, TOKEN_PREFIX } from "../websocket/protocol.ts";

export const STREAM_PATH = "/v1/stream";

const route = createRoute({
  method: "get",
  path: STREAM_PATH,
  summary: "A WebSocket with each source's committed changes and freshness. Private sources need a token",
  responses: {
    101: { description: "The socket is open" },
    426: { description: "The request was not for a WebSocket" },
    429: { description: "There are too many sockets" },
    ...errors(401),
  },
});

export function streamRoutes(api: Api): void {
  api.openapi(route, async (c) => {
    if (c.req.header("Upgrade")?.toLowerCase() !== "websocket") {
      throw new ApiError(426, "upgrade_required", "Open this route as a WebSocket.");
    }
    const offered = c.req.header("Sec-WebSocket-Protocol")?.split(/\s*,\s*/) ?? [];
    const encoded = offered.find((name) => name.startsWith(TOKEN_PREFIX))?.slice(TOKEN_PREFIX.length);
    const token = encoded
      ? (attempt(() => atob(encoded.replaceAll("-", "+").replaceAll("_", "/")))[1] ?? "")
      : bearerToken(c.req.raw);
    const bearing = new Request(c.req.url, { headers: { Authorization: `Bearer ${token}` } });
    if (token !== undefined && !(await bearsToken(bearing, c.env, READ_TOKENS))) throw unauthorized(c.env, READ_TOKENS);

    const { runtime } = c.var;
    if (runtime instanceof MeteredRuntime) runtime.spend(ROWS_PER_OBJECT_CALL);

    const audience = token === undefined ? "anonymous" : "trusted";
    const client = audience === "anonymous" && clientOf(c);
    const headers = { Upgrade: "websocket", [AUDIENCE_HEADER]: audience, ...(client && { [CLIENT_HEADER]: client }) };
    const reply = await c.var.runtime.hub(audience).fetch("https://hub/", { headers });
    if (!reply.webSocket) throw new ApiError(429, "too_many_sockets", await reply.text());

    const chosen = offered.includes(SUBPROTOCOL) && { "Sec-WebSocket-Protocol": SUBPROTOCOL };
    return new Response(null, { status: 101, webSocket: reply.webSocket, headers: { ...chosen } });
  });
}

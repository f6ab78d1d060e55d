import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { clientAddress } from "../anonymous/address.ts";
import { BEARER, bearerToken, READ_TOKENS, requireToken, unauthorized } from "../auth.ts";
import type { Api } from "../context.ts";
import { ApiError } from "../errors.ts";
import { errors, json } from "../schemas.ts";
import { AUDIENCE_HEADER, CLIENT_HEADER, TICKET_HEADER } from "../websocket/audience.ts";
import type { StreamHubBase } from "../websocket/hub.ts";
import { SUBPROTOCOL, TICKET_PREFIX } from "../websocket/protocol.ts";
import { TICKET_SECONDS } from "../websocket/tickets.ts";

export const STREAM_PATH = "/v1/stream";

const route = createRoute({
  method: "get",
  path: STREAM_PATH,
  summary: "A WebSocket with each source's committed changes and freshness. Private sources need a token or a ticket",
  responses: {
    101: { description: "The socket is open" },
    426: { description: "The request was not for a WebSocket" },
    429: { description: "There are too many sockets" },
    ...errors(400, 401),
  },
});

const ticketRoute = createRoute({
  method: "post",
  path: `${STREAM_PATH}/ticket`,
  summary: "A ticket that opens one socket, for a client that cannot set the Authorization header",
  security: BEARER,
  middleware: requireToken(),
  responses: {
    200: json("Offer `ticket.<ticket>` as a subprotocol", z.object({ ticket: z.string(), expiresInSeconds: z.int() })),
    ...errors(401),
  },
});

const BAD_TICKET = new ApiError(
  401,
  "unauthorized",
  `Offer the subprotocols ${SUBPROTOCOL} and ${TICKET_PREFIX}<ticket>, with a ticket from POST ${ticketRoute.path}. ` +
    `It opens one socket, within ${TICKET_SECONDS} s. A token is not taken as a subprotocol, since those are logged.`,
);

export function streamRoutes(api: Api): void {
  api.openapi(ticketRoute, async (c) => {
    const hub = c.var.runtime.hub("trusted") as DurableObjectStub<StreamHubBase>;
    return c.json({ ticket: await hub.issueTicket(), expiresInSeconds: TICKET_SECONDS }, 200);
  });

  api.openapi(route, async (c) => {
    if (c.req.header("Upgrade")?.toLowerCase() !== "websocket") {
      throw new ApiError(426, "upgrade_required", "Open this route as a WebSocket.");
    }
    const { runtime, hasToken } = c.var;
    if (!hasToken && bearerToken(c.req.raw) !== undefined) throw unauthorized(c.env, READ_TOKENS);
    const offered = c.req.header("Sec-WebSocket-Protocol")?.split(/\s*,\s*/) ?? [];
    // A client that offers credentials of any kind means to read private sources, and must not get a public socket.
    const credential = hasToken ? undefined : offered.find((name) => /^(ticket|bearer)\./.test(name));
    const ticket = credential?.startsWith(TICKET_PREFIX) ? credential.slice(TICKET_PREFIX.length) : undefined;
    if (credential && !z.uuid().safeParse(ticket).success) throw BAD_TICKET;

    const audience = hasToken || ticket ? "trusted" : "anonymous";
    const headers = new Headers({ Upgrade: "websocket", [AUDIENCE_HEADER]: audience });
    if (ticket) headers.set(TICKET_HEADER, ticket);
    if (audience === "anonymous") headers.set(CLIENT_HEADER, clientAddress(c));
    const reply = await runtime.hub(audience).fetch("https://hub/", { headers });
    if (reply.status === 401) throw BAD_TICKET;
    if (!reply.webSocket) throw new ApiError(429, "too_many_sockets", await reply.text());

    const chosen = offered.includes(SUBPROTOCOL) ? { "Sec-WebSocket-Protocol": SUBPROTOCOL } : undefined;
    return new Response(null, { status: 101, webSocket: reply.webSocket, headers: chosen });
  });
}

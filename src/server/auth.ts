import { attempt } from "es-toolkit";
import type { MiddlewareHandler } from "hono";
import { timingSafeEqual } from "hono/utils/buffer";
import { decodeBase64Url } from "hono/utils/encode";
import type { Variables } from "../core/settings.ts";
import type { ApiContext, ApiEnv } from "./context.ts";
import { ApiError } from "./errors.ts";
import { TOKEN_PREFIX } from "./websocket/protocol.ts";

export const BEARER = [{ bearer: [] }];

/** Either opens private data. */
export const READ_TOKENS = ["READ_TOKEN", "ADMIN_TOKEN"];

const valuesOf = (env: Variables, variables: readonly string[]): string[] =>
  variables.map((name) => String(env[name] ?? "").trim()).filter(Boolean);

export const subprotocolsOf = (c: ApiContext): string[] =>
  c.req.header("Sec-WebSocket-Protocol")?.split(/\s*,\s*/) ?? [];

/** The token in the header, or among a WebSocket's subprotocols. Never one in the URL, which ends up in logs. */
export function bearerOf(c: ApiContext): string | undefined {
  const offered = subprotocolsOf(c).find((name) => name.startsWith(TOKEN_PREFIX));
  if (!offered) return /^Bearer +(.+)$/i.exec(c.req.header("Authorization") ?? "")?.[1];
  const [, bytes] = attempt(() => decodeBase64Url(offered.slice(TOKEN_PREFIX.length)));
  return bytes ? new TextDecoder().decode(bytes) : "";
}

/** Whether it is the value of any of these variables, compared in constant time. */
export async function isToken(env: Variables, variables: readonly string[], given: string | undefined) {
  if (!given) return false;
  return (await Promise.all(valuesOf(env, variables).map((token) => timingSafeEqual(token, given)))).includes(true);
}

export function unauthorized(c: ApiContext, variables: readonly string[]): ApiError {
  c.header("WWW-Authenticate", "Bearer");
  const names = variables.join(" or ");
  const open = valuesOf(c.env, variables).length > 0;
  const message = open ? `Send ${names} as a bearer token.` : `This route is closed until ${names} is set.`;
  return new ApiError(401, "unauthorized", message);
}

/** Lets through a request that bears the value of any of these variables. With none of them set, nobody passes. */
export function requireToken(...variables: string[]): MiddlewareHandler<ApiEnv> {
  return async (c, next) => {
    if (!(await isToken(c.env, variables, bearerOf(c)))) throw unauthorized(c, variables);
    await next();
    // Whatever the route says, no cache may hand this answer to someone else.
    c.header("Cache-Control", "private, no-store");
  };
}

import type { MiddlewareHandler } from "hono";
import { timingSafeEqual } from "hono/utils/buffer";
import type { Variables } from "../core/settings.ts";
import { ApiError } from "./errors.ts";

export const BEARER = [{ bearer: [] }];

/** Either opens private data. */
export const READ_TOKENS = ["READ_TOKEN", "ADMIN_TOKEN"];

const tokenValues = (env: Variables, variables: readonly string[]): string[] =>
  variables.map((name) => String(env[name] ?? "").trim()).filter(Boolean);

/** Only this header is looked at. Cloudflare's logs redact it, but not the URL or a WebSocket's subprotocols. */
export const bearerToken = (request: Request): string | undefined =>
  /^Bearer +(.+)$/i.exec(request.headers.get("Authorization") ?? "")?.[1];

/** Whether the request bears the value of any of these variables, compared in constant time. */
export async function bearsToken(request: Request, env: Variables, variables: readonly string[]): Promise<boolean> {
  const given = bearerToken(request);
  if (!given) return false;
  const matches = await Promise.all(tokenValues(env, variables).map((token) => timingSafeEqual(token, given)));
  return matches.includes(true);
}

export function unauthorized(env: Variables, variables: readonly string[]): ApiError {
  const names = variables.join(" or ");
  const isSet = tokenValues(env, variables).length > 0;
  const message = isSet ? `Send ${names} as a bearer token.` : `This route is closed until ${names} is set.`;
  return new ApiError(401, "unauthorized", message);
}

/**
 * Lets through a request that bears the value of any of these variables, by default `READ_TOKEN` and `ADMIN_TOKEN`.
 * With none of them set, nobody passes.
 *
 * @example app.get("/v1/report", requireToken(), (c) => c.json({ … }));
 */
export function requireToken(...names: string[]): MiddlewareHandler {
  const variables = names.length > 0 ? names : READ_TOKENS;
  return async (c, next) => {
    if (!(await bearsToken(c.req.raw, c.env, variables))) throw unauthorized(c.env, variables);
    await next();
    // Whatever the route says, no cache may hand this answer to someone else.
    c.header("Cache-Control", "private, no-store");
  };
}

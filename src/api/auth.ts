import type { MiddlewareHandler } from "hono";
import { timingSafeEqual } from "hono/utils/buffer";
import type { ApiEnv } from "./context.ts";
import { ApiError } from "./errors.ts";

export const BEARER = [{ bearer: [] }];

/** Lets through a request that bears the value of any of these variables. With none of them set, nobody passes. */
export function requireToken(...variables: string[]): MiddlewareHandler<ApiEnv> {
  return async (c, next) => {
    const tokens = variables.map((name) => String(c.env[name] ?? "").trim()).filter(Boolean);
    const given = /^Bearer +(.+)$/i.exec(c.req.header("Authorization") ?? "")?.[1] ?? "";
    const matches = await Promise.all(tokens.map((token) => timingSafeEqual(token, given)));
    if (matches.includes(true)) return next();

    c.header("WWW-Authenticate", "Bearer");
    const names = variables.join(" or ");
    const message =
      tokens.length > 0 ? `Send ${names} as a bearer token.` : `This route is closed until ${names} is set.`;
    throw new ApiError(401, "unauthorized", message);
  };
}

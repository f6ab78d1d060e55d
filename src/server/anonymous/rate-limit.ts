import { MINUTE } from "../../core/time.ts";
import type { ApiContext } from "../context.ts";
import { ApiError } from "../errors.ts";
import { clientOf } from "./address.ts";

/** The figure stands with the binding, in `wrangler.toml`. Taking the binding out lifts the limit. */
export async function limitRate(c: ApiContext): Promise<void> {
  const key = clientOf(c);
  const verdict = key && (await (c.env.RATE_LIMIT as RateLimit | undefined)?.limit({ key }));
  if (!verdict || verdict.success) return;
  c.header("Retry-After", String(MINUTE));
  throw new ApiError(429, "rate_limited", "Too many requests from this address. Slow down, or send READ_TOKEN.");
}

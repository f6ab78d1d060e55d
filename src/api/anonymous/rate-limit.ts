import { expandIPv6 } from "hono/utils/ipaddr";
import { MINUTE } from "../../engine/time.ts";
import type { ApiContext } from "../context.ts";
import { ApiError } from "../errors.ts";

/** Only a local server sees these, as Cloudflare sets the header itself. */
const LOOPBACK = /^(::1|(::ffff:)?127\.[\d.]+)$/;

export const isLocal = (c: ApiContext): boolean => LOOPBACK.test(c.req.header("CF-Connecting-IP") ?? "");

/** Who is asking: an address, or the /64 that an IPv6 customer has. Nobody, for loopback or another Worker's binding. */
export function clientOf(c: ApiContext): string | undefined {
  const address = isLocal(c) ? undefined : c.req.header("CF-Connecting-IP");
  return address?.includes(":") ? expandIPv6(address).split(":", 4).join(":") : address;
}

/** The figure stands with the binding, in `wrangler.toml`. Taking the binding out lifts the limit. */
export async function limitRate(c: ApiContext): Promise<void> {
  const key = clientOf(c);
  const verdict = key && (await (c.env.RATE_LIMIT as RateLimit | undefined)?.limit({ key }));
  if (!verdict || verdict.success) return;
  c.header("Retry-After", String(MINUTE));
  throw new ApiError(429, "rate_limited", "Too many requests from this address. Slow down, or send READ_TOKEN.");
}

import { expandIPv6 } from "hono/utils/ipaddr";
import { MINUTE } from "../../engine/time.ts";
import type { ApiContext } from "../context.ts";
import { ApiError } from "../errors.ts";

/** Only a local server sees these, as Cloudflare sets the header itself. */
const LOOPBACK = /^(::1|127\.[\d.]+)$/;

/** A server that listens on both families sees IPv4 addresses inside IPv6 ones. */
const unmapped = (address = ""): string => address.trim().replace(/^::ffff:(?=\d+\.)/i, "");

/** A proxy on this machine adds its visitor to the end of the list. What stands before is the visitor's own word. */
function addressOf({ req }: ApiContext): string {
  const peer = unmapped(req.header("CF-Connecting-IP"));
  return (LOOPBACK.test(peer) && unmapped(req.header("X-Forwarded-For")?.split(",").at(-1))) || peer;
}

export const isLocal = (c: ApiContext): boolean => LOOPBACK.test(addressOf(c));

/** Who is asking: an address, or the /64 that an IPv6 customer has. Nobody, for loopback or another Worker's binding. */
export function clientOf(c: ApiContext): string | undefined {
  const address = addressOf(c);
  if (!address || LOOPBACK.test(address)) return undefined;
  return address.includes(":") ? expandIPv6(address).split(":", 4).join(":") : address;
}

/** The figure stands with the binding, in `wrangler.toml`. Taking the binding out lifts the limit. */
export async function limitRate(c: ApiContext): Promise<void> {
  const key = clientOf(c);
  const verdict = key && (await (c.env.RATE_LIMIT as RateLimit | undefined)?.limit({ key }));
  if (!verdict || verdict.success) return;
  c.header("Retry-After", String(MINUTE));
  throw new ApiError(429, "rate_limited", "Too many requests from this address. Slow down, or send READ_TOKEN.");
}

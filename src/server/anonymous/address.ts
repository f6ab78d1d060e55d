import { expandIPv6 } from "hono/utils/ipaddr";
import type { ApiContext } from "../context.ts";

/** A server that listens on both families sees IPv4 addresses inside IPv6 ones. */
const unmapped = (address = ""): string => address.trim().replace(/^::ffff:(?=\d+\.)/i, "");

export const isLoopback = (address: string): boolean => /^(::1|127\.[\d.]+)$/.test(unmapped(address));

/**
 * Only Cloudflare guards its header. A self-hosted Worker listens on loopback alone, where a proxy adds its visitor
 * to the end of `X-Forwarded-For`. What stands before is the visitor's own word.
 */
function addressOf({ req, env }: ApiContext): string {
  const peer = env.SELF_HOSTED ? "127.0.0.1" : unmapped(req.header("CF-Connecting-IP"));
  return (isLoopback(peer) && unmapped(req.header("X-Forwarded-For")?.split(",").at(-1))) || peer;
}

export const isLocal = (c: ApiContext): boolean => isLoopback(addressOf(c));

/** Who is asking: an address, or the /64 that an IPv6 customer has. Nobody, for loopback or another Worker's binding. */
export function clientOf(c: ApiContext): string | undefined {
  const address = addressOf(c);
  if (!address || isLoopback(address)) return undefined;
  return address.includes(":") ? expandIPv6(address).split(":", 4).join(":") : address;
}

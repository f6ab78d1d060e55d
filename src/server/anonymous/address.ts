import { expandIPv6 } from "hono/utils/ipaddr";
import type { ApiContext } from "../context.ts";

/** A server that listens on both families sees IPv4 addresses inside IPv6 ones. */
const unmapped = (address = ""): string => address.trim().replace(/^::ffff:(?=\d+\.)/i, "");

export const isLoopback = (address: string): boolean => /^(::1|127\.[\d.]+)$/.test(unmapped(address));

/**
 * `CF-Connecting-IP` can be trusted only behind Cloudflare. A self-hosted Worker listens on loopback alone, where a
 * proxy adds its visitor to the end of `X-Forwarded-For`. The visitor could have forged any entry before that one.
 */
function peerAddress({ req, env }: ApiContext): string {
  const peer = env.SELF_HOSTED ? "127.0.0.1" : unmapped(req.header("CF-Connecting-IP"));
  return (isLoopback(peer) && unmapped(req.header("X-Forwarded-For")?.split(",").at(-1))) || peer;
}

export const isLocal = (c: ApiContext): boolean => isLoopback(peerAddress(c));

/** Who is asking: an address, or the /64 that an IPv6 customer has. Empty for loopback or another Worker's binding. */
export function clientAddress(c: ApiContext): string {
  const address = peerAddress(c);
  if (!address || isLoopback(address)) return "";
  return address.includes(":") ? expandIPv6(address).split(":", 4).join(":") : address;
}

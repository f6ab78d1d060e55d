import { isIP } from "node:net";
import { splitList } from "../../core/secrets.ts";
import type { Variables } from "../../core/settings.ts";
import { UsageError } from "../errors.ts";

const LOCAL_DOMAIN = /\.(localhost|localdomain|local|internal|intranet|lan|home|corp|home\.arpa|svc)$/;

const PRIVATE_ADDRESS = /^((0|10|127|192\.168|169\.254|172\.(1[6-9]|2\d|3[01]))\.|::1$|f[cde])/;

function describeUnreachable(url: URL): string | undefined {
  // The URL parser has already turned every spelling of an IP address, such as 0x7f.1, into the usual one.
  const host = url.hostname.replace(/^\[|\]$|\.$/g, "");
  // A socket, unlike `fetch`, can go to a public address.
  if (isIP(host) && url.protocol.startsWith("postgres"))
    return PRIVATE_ADDRESS.test(host) ? "a private address" : undefined;
  if (isIP(host)) return "an IP address";
  if (host === "localhost") return "localhost";
  return !host.includes(".") || LOCAL_DOMAIN.test(host) ? "a name on a private network" : undefined;
}

/** Refuses endpoints and webhooks that a deployed Worker cannot fetch, judging by their text alone. */
export function refuseUnreachable(variables: Variables, endpointVariables: readonly string[]): void {
  const names = Object.keys(variables).filter((name) => endpointVariables.includes(name) || /URL|HOOK/i.test(name));
  const problems = names.flatMap((name) =>
    splitList(variables[name]).flatMap((entry, index) => {
      const url = URL.parse(entry);
      const kind = url && /^((http|ws)s?|postgres(ql)?):$/.test(url.protocol) && describeUnreachable(url);
      // The URL is not repeated, since it may hold a key.
      return kind ? [`Entry ${index + 1} of ${name} is at ${kind}, which a Worker on Cloudflare cannot reach.`] : [];
    }),
  );
  if (problems.length === 0) return;
  const remedy = "Use a public host name, such as a Cloudflare Tunnel's, or run `tidemark schedule` beside the node.";
  throw new UsageError([...problems, remedy].join("\n"));
}

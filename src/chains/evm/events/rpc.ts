import { readUrls } from "../../../core/settings.ts";
import type { Host } from "../../../runtime/source.ts";
import { RpcClient } from "../rpc/client.ts";
import type { EventsConfig } from "./config.ts";

const clients = new WeakMap<Host, RpcClient>();

/** The one client of a source's object, so that logs, calls and checks share its pace and what it has learned. */
export function sharedRpc(
  host: Host,
  { rpcUrlsVar, chainId }: Pick<EventsConfig, "rpcUrlsVar" | "chainId">,
): RpcClient {
  const client = clients.get(host) ?? new RpcClient(readUrls(rpcUrlsVar, host.env, "node"), chainId, host);
  clients.set(host, client);
  return client;
}

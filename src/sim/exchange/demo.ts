import type { Demo, NodeHandle } from "../client.ts";
import type { ExchangeOptions, ExchangeStats } from "./options.ts";

export type ExchangeNode = NodeHandle<ExchangeOptions, ExchangeStats>;

/** The variables that point both sources at a simulated exchange. */
export async function variablesFor(node: ExchangeNode): Promise<Record<string, string>> {
  return { CANTON_URL: node.url, WAL_URL: node.url, ...(await node.act<Record<string, string>>("variables")) };
}

export const demo: Demo = async (networks, _sources, directory) => {
  const spec = { journal: `${directory}/exchange-ticks.txt` };
  return variablesFor(await networks.mount<ExchangeOptions, ExchangeStats>("exchange", spec, { ticksPerSecond: 1 }));
};

import type { DuneStats } from "../../src/sim/dune/node.ts";
import type { Bench } from "./benchmark.ts";

/** An empty Dune that counts rows without keeping them, and the variables that lead to it. */
export async function duneNode({ networks }: Bench) {
  const account = { apiKey: "the-benchmark-dune-key", namespace: "bench" };
  const dune = await networks.mount<object, DuneStats>("dune", account, { countOnly: true });
  return { dune, access: { DUNE_API_URL: dune.url, DUNE_API_KEY: account.apiKey, DUNE_NAMESPACE: account.namespace } };
}

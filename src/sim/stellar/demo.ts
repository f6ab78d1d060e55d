import { maxBy } from "es-toolkit";
import type { SorobanSource } from "../../chains/soroban/source.ts";
import { DAY } from "../../core/time.ts";
import type { Demo } from "../client.ts";
import { isSoroban } from "./is-soroban.ts";
import { LEDGER_SECONDS, type StellarSpec } from "./spec.ts";

/** Sources that share their endpoints share a network, which reaches from the earliest start to the latest. */
function specFor(sources: readonly SorobanSource[], journal: string): StellarSpec {
  const source = maxBy(sources, ({ contracts }) => contracts.length) as SorobanSource;
  const starts = sources.map(({ startLedger }) => startLedger);
  const startLedger = Math.min(...starts);
  // Any other contracts are given the lending protocol's events, so that there is something to look at.
  const [controller = "", pool = controller, nft = pool] = source.contracts;
  return {
    seed: 1,
    passphrase: source.passphrase,
    contracts: { controller, pool, nft },
    startLedger,
    journal,
    history: Math.max((30 * DAY) / LEDGER_SECONDS, Math.max(...starts) - startLedger),
    traffic: { perLedger: 0.008, perLiveLedger: 0.5, accounts: 400, swingLedgers: 30_000 },
  };
}

export const demo: Demo = async (networks, sources, directory) => {
  const own = sources.filter(isSoroban);
  const endpoints = [...Map.groupBy(own, ({ rpcUrlsVar }) => rpcUrlsVar)].map(async ([name, sharing]) => [
    name,
    (await networks.mount("stellar", specFor(sharing, `${directory}/${name}-ledgers.txt`))).url,
  ]);
  return Object.fromEntries(await Promise.all(endpoints));
};

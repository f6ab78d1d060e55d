import { DAY } from "../../engine/time.ts";
import type { SorobanSource } from "../../sources/soroban/source.ts";
import type { Demo } from "../client.ts";
import { LEDGER_SECONDS, type StellarSpec } from "./spec.ts";

function specFor(source: SorobanSource): StellarSpec {
  // Any other contracts are given the lending protocol's events, so that there is something to look at.
  const [controller = "", pool = controller, nft = pool] = source.contracts;
  return {
    seed: 1,
    passphrase: source.passphrase,
    contracts: { controller, pool, nft },
    startLedger: source.startLedger,
    history: (30 * DAY) / LEDGER_SECONDS,
    traffic: { perLedger: 0.008, perLiveLedger: 0.5, accounts: 400, swingLedgers: 30_000 },
  };
}

export const demo: Demo = async (networks, sources) => {
  const own = sources.filter((source): source is SorobanSource => source.identity.startsWith("stellar:"));
  const endpoints = own.map(async (source) => [
    source.rpcUrlsVar,
    (await networks.mount("stellar", specFor(source))).url,
  ]);
  return Object.fromEntries(await Promise.all(endpoints));
};

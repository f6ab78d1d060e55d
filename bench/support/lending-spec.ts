import config from "../../examples/lending.config.ts";
import type { SorobanSource } from "../../src/chains/soroban/source.ts";
import type { StellarSpec } from "../../src/sim/stellar/spec.ts";

export const TRANSACTIONS_PER_LEDGER = 40;
/** Seven in ten transactions open an account, and a few fail or close one. */
const ACCOUNTS_PER_LEDGER = 0.625 * TRANSACTIONS_PER_LEDGER;

/** The example config's network, with about so many accounts. */
export function lendingSpec(accounts: number): StellarSpec {
  const { passphrase, startLedger, contracts } = config.sources[0] as SorobanSource;
  const [controller = "", pool = "", nft = ""] = contracts;
  const traffic = { perLedger: TRANSACTIONS_PER_LEDGER, accounts, swingLedgers: 2_000 };
  const history = Math.ceil(accounts / ACCOUNTS_PER_LEDGER);
  return { seed: 7, passphrase, startLedger, contracts: { controller, pool, nft }, history, traffic };
}

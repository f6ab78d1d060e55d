// A market's rows as the tables that the API and the dashboard give as CSV.
import { allVaults } from "./days.ts";
import { MARKET_COLUMNS, VAULT_COLUMNS, type VaultFigures, withShares } from "./metrics.ts";

/** The daily CSV's columns, which scripts written for the Python indexer expect to find and no others. */
export const STANDARD_COLUMNS = MARKET_COLUMNS.slice(0, MARKET_COLUMNS.indexOf("active_vaults") + 1);

export const VAULT_TABLE_COLUMNS = ["vault", ...VAULT_COLUMNS, "debt_share", "collateral_share"] as const;

/** All vaults' rows, oldest first, each with its part of that period's totals. */
export function vaultTable<Row extends VaultFigures>(vaults: Record<string, Row[]>, periodOf: (row: Row) => string) {
  const periods = [...Map.groupBy(allVaults(vaults), periodOf)].sort(([a], [b]) => (a < b ? -1 : 1));
  return periods.flatMap(([, rows]) => withShares(rows));
}

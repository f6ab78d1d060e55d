import { ConfigError } from "../../../../core/errors.ts";
import { isUserTable, type TableRow, tableDefinition, type UserTable } from "../../../../store/user-tables/table.ts";
import type { Client } from "../types.ts";

export interface ReconcileContext {
  /** Reads contracts at `block`. */
  client: Client;
  /** The block that the row is as of. */
  block: { number: bigint };
  chain: { id: number };
}

/** The columns to compare, as the chain has them. Undefined passes over the row. */
type ChainValues<T extends UserTable> = Partial<TableRow<T>> | undefined;

/** What `reconcile` gives. */
export interface Check {
  readonly table: UserTable;
  read(row: never, context: ReconcileContext): unknown;
}

export const isCheck = (value: unknown): value is Check =>
  isUserTable((value as Check | null)?.table) && typeof (value as Check).read === "function";

/** A check is called by its table, with a number if it is not that table's first. */
export function byName(checks: readonly Check[]): Map<string, Check> {
  const named = [...Map.groupBy(checks, ({ table }) => tableDefinition(table).name)].flatMap(([table, some]) =>
    some.map((check, index) => [index === 0 ? table : `${table} (check ${index + 1})`, check] as const),
  );
  return new Map(named);
}

/**
 * Holds a table to the chain. Each cycle, `read` gives the chain's own values for a sample of its rows. A difference
 * fails health, and the source then finds the block at which it began, and repairs the logs or names the row.
 *
 * @example
 * reconcile(account, async (row, { client }) => ({
 *   balance: await client.readContract({ address: TOKEN, abi: erc20Abi, functionName: "balanceOf", args: [row.address] }),
 * }));
 */
export function reconcile<T extends UserTable, Values extends ChainValues<T>>(
  table: T,
  read: (row: TableRow<T>, context: ReconcileContext) => OnlyColumns<T, Values> | Promise<OnlyColumns<T, Values>>,
): Check {
  const check = { table, read };
  if (isCheck(check)) return check;
  throw new ConfigError("reconcile() takes a table, and a function that reads a row's values from the chain.");
}

/** Makes a compiler error of a misspelt column. */
type OnlyColumns<T extends UserTable, Values> = Values &
  (Values extends object ? Record<Exclude<keyof Values, keyof TableRow<T>>, "is not a column"> : unknown);

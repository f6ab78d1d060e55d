import type { CachedTable } from "../../../store/row-cache.ts";
import type { Table } from "../../../store/table.ts";
import { engineFills, engineOrders, enginePositions, engineTriggers, type Order, type prunedFills } from "./schema.ts";

type OpenTable = <T extends Table>(table: T, keyFields: (keyof T["$inferSelect"] & string)[]) => CachedTable<T>;

/** The exchange's tables, each by the ids that records name its rows with. */
export function openTables(open: OpenTable) {
  return {
    orders: open(engineOrders, ["orderId"]),
    fills: open(engineFills, ["fillId", "role"]),
    triggers: open(engineTriggers, ["triggerId"]),
    positions: open(enginePositions, ["account", "market"]),
  };
}

export type EngineTables = ReturnType<typeof openTables> & {
  /** Only once fills have left the store. */
  prunedFills?: CachedTable<typeof prunedFills>;
};

export const isLive = ({ status }: Order): boolean => status === "open" || status === "partially_filled";

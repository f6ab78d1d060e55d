// Kept apart from `open.ts`, which imports the migrations' .sql files: this file also runs in Node, which cannot.
import { sumBy } from "es-toolkit";
import type { Settings } from "../core/settings.ts";
import { D1_LIMITS } from "./d1/limits.ts";
import type { StoreDefinition, StoreLimits } from "./store.ts";

/** Without a `store` they are D1's. */
export function storeLimits(plan: Settings["CLOUDFLARE_PLAN"], store?: StoreDefinition): StoreLimits {
  return { ...D1_LIMITS[plan], ...store?.limits };
}

/** What the text of one row may take. D1 holds 2 MB, with the row's numbers and its own bookkeeping. */
export const MAX_ROW_BYTES = 1_990_000;

export const textBytes = (cells: readonly unknown[]): number =>
  sumBy(cells, (cell) => (typeof cell === "string" ? new TextEncoder().encode(cell).length : 0));

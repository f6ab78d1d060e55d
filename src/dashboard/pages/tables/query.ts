// The filters and the order of a table, which the address holds as `/v1/tables/{name}` takes them.

import type { summarize } from "../../../server/tables/describe.ts";
import { CONTROLS, type Operator } from "../../../server/tables/filter-name.ts";

export type TableSummary = ReturnType<typeof summarize>;

export const OPERATOR_LABELS: Record<Operator, string> = {
  eq: "=",
  gte: "≥",
  gt: ">",
  lte: "≤",
  lt: "<",
  in: "is one of",
};

export interface Condition {
  parameter: string;
  column: string;
  operator: Operator;
  value: string;
}

export function conditionsIn(query: URLSearchParams): Condition[] {
  // Only what is sent: the last value of each parameter, and no empty one.
  const filters = [...new Map(query)].filter(([parameter, value]) => value !== "" && !CONTROLS.includes(parameter));
  return filters.map(([parameter, value]) => {
    const [, column = parameter, operator = "eq"] = /^(.*)\.(eq|gte?|lte?|in)$/.exec(parameter) ?? [];
    return { parameter, column, operator: operator as Operator, value };
  });
}

/** `source` is in the key of a shared table, but in no index. */
const indexesOf = ({ primaryKey, indexes, sources }: TableSummary): string[][] => {
  const key = sources.length > 1 ? primaryKey.slice(0, -1) : primaryKey;
  return [key, ...indexes.map((columns) => [...columns, ...key])];
};

/** For each index, its first column that the conditions do not fix, and how many they do. */
function openColumns(table: TableSummary, conditions: readonly Condition[]) {
  const fixed = conditions.filter(({ operator }) => operator === "eq" || operator === "in").map(({ column }) => column);
  return indexesOf(table).flatMap((columns) => {
    const depth = columns.findIndex((column) => !fixed.includes(column));
    return depth < 0
      ? []
      : {
          column: columns[depth] as string,
          depth,
          isOnly: fixed.every((one) => one === "source" || columns.slice(0, depth).includes(one)),
        };
  });
}

/** An index serves a filter on its first column, and on a later one once those before it are fixed. */
export function filterable(table: TableSummary, conditions: readonly Condition[]): Set<string> {
  const leading = indexesOf(table).flatMap((columns) => columns.slice(0, 1));
  const open = openColumns(table, conditions).map(({ column }) => column);
  return new Set([...leading, ...open, ...(table.sources.length > 1 ? ["source"] : [])]);
}

/** The columns whose order an index gives, of the rows that meet the conditions. */
export function sortable(table: TableSummary, conditions: readonly Condition[]): Set<string> {
  const compared = conditions
    .filter(({ operator }) => operator !== "eq" && operator !== "in")
    .map(({ column }) => column);
  const served = openColumns(table, conditions).filter(
    ({ column, depth, isOnly }) => isOnly || depth > 0 || compared.includes(column),
  );
  return new Set(served.map(({ column }) => column));
}

/** Descending by the first column that can be, so that a table keyed by block or event shows its newest rows first. */
export function defaultOrder(table: TableSummary, conditions: readonly Condition[]): string | null {
  const allowed = [...sortable(table, conditions)];
  const column = allowed.find((one) => conditions.some(({ column }) => column === one)) ?? allowed[0];
  const type = table.columns.find(({ name }) => name === column)?.type;
  return column ? `${type === "hex" ? "" : "-"}${column}` : null;
}

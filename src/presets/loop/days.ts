import type { MarketFigures, VaultFigures } from "./metrics.ts";

/** A row of one UTC day, written `YYYY-MM-DD`. Lists of these are oldest first, and can skip days. */
export interface Dated {
  day: string;
}

export type MarketDay = Dated & MarketFigures;
export type VaultDay = Dated & VaultFigures;

/** By vault id. */
export type VaultDays = Record<string, VaultDay[]>;

const DAY_MS = 86_400_000;

export const addDays = (day: string, count: number): string =>
  new Date(Date.parse(day) + count * DAY_MS).toISOString().slice(0, 10);

export const byDay = <Row extends Dated>(rows: readonly Row[]): Map<string, Row> =>
  new Map(rows.map((row) => [row.day, row]));

export const mondayOf = (day: string): string => addDays(day, -((new Date(day).getUTCDay() + 6) % 7));

/** Each week's rows, by its Monday. */
export const byWeek = <Row extends Dated>(rows: readonly Row[]): Map<string, Row[]> =>
  Map.groupBy(rows, ({ day }) => mondayOf(day));

/** A week's state is that of its last day. */
export const weekEnds = <Row extends Dated>(rows: readonly Row[]): Row[] =>
  [...byWeek(rows).values()].map((week) => week.at(-1) as Row);

/** All vaults' rows as one list, vault by vault. */
export const allVaults = <Row>(vaults: Record<string, Row[]>): ({ vault: string } & Row)[] =>
  Object.entries(vaults).flatMap(([vault, rows]) => rows.map((row) => ({ vault, ...row })));

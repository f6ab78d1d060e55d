import { count, getTableColumns, getTableName } from "drizzle-orm";
import type { Replay } from "../../../chains/wal/projection.ts";
import type { WalRecord } from "../../../chains/wal/verify.ts";
import { CachedTable } from "../../../store/cached-table.ts";
import { type Database, inList, readAll } from "../../../store/database.ts";
import type { Row, Table } from "../../../store/table.ts";
import type { Build } from "../../../sync/append-only/model.ts";
import { type Findings, type Mismatch, mergeFindings } from "../../../sync/stream/findings.ts";
import { apply } from "./apply.ts";
import { isLive, openTables } from "./tables.ts";

/** Rows as the log makes them. */
interface Expected {
  table: Table;
  key: "seq" | "number";
  rows: Row[];
}

function differences({ table, key, rows }: Expected, stored: Row[]): Mismatch[] {
  const byKey = new Map(stored.map((row) => [row[key], row]));
  return rows.flatMap((row) => {
    const number = row[key] as number;
    const found = byKey.get(number);
    const wrong = Object.keys(row).filter((field) => found?.[field] !== row[field]);
    const fault = found ? `differs from the log in ${wrong.join(", ")}` : "is missing";
    const text = `The row of ${getTableName(table)} with ${key} ${number} ${fault}.`;
    return wrong.length > 0 ? [{ kind: "row", number, text }] : [];
  });
}

/** Keeps only what can still change, so its memory follows the open orders and the accounts, not the history. */
export class EngineReplay implements Replay {
  readonly #tables = openTables((table, keyFields) => new CachedTable(table, keyFields, true));
  readonly #totals = new Map<Table, number>();

  async compare(db: Database, records: readonly WalRecord[], last: boolean, build?: Build): Promise<Findings> {
    for (const record of records) apply(this.#tables, record);
    const expected = this.#takeFinished(last, build?.tables.engine_fills?.pruned?.before ?? 0);
    const lookups = expected.map(({ table, key, rows }) => {
      const keys = rows.map((row) => row[key] as number);
      return db
        .select()
        .from(table)
        .where(inList(getTableColumns(table)[key] as never, keys));
    });
    const counts = last ? expected.map(({ table }) => db.select({ rows: count() }).from(table)) : [];
    const results = await readAll<Row[]>(db, [...lookups, ...counts]);

    const findings = expected.map((one, index) => {
      const total = (this.#totals.get(one.table) ?? 0) + one.rows.length;
      this.#totals.set(one.table, total);
      const mismatches = differences(one, results[index] ?? []);
      const held = Number(results[expected.length + index]?.[0]?.rows ?? 0);
      const text = `${getTableName(one.table)} has ${held} rows, but the log makes ${total}.`;
      if (held > total) mismatches.push({ kind: "row", number: 0, text });
      return { checked: one.rows.length, mismatches };
    });
    return mergeFindings(findings);
  }

  /** The fills of the records before `firstKept` have left the store. */
  #takeFinished(all: boolean, firstKept: number): Expected[] {
    const { fills, orders, triggers, positions } = this.#tables;
    return [
      { table: fills.table, key: "number", rows: fills.take(() => true).filter(({ seq }) => seq >= firstKept) },
      { table: orders.table, key: "seq", rows: orders.take((order) => all || !isLive(order)) },
      { table: triggers.table, key: "seq", rows: triggers.take(({ status }) => all || status !== "armed") },
      { table: positions.table, key: "number", rows: positions.take(() => all) },
    ];
  }
}

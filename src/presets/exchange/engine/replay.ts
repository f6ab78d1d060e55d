import { count, getTableName } from "drizzle-orm";
import type { SQLiteColumn, SQLiteTable } from "drizzle-orm/sqlite-core";
import type { Replay } from "../../../chains/wal/projection.ts";
import type { WalRecord } from "../../../chains/wal/verify.ts";
import { type Database, inList } from "../../../store/database.ts";
import { type Findings, together } from "../../../sync/stream/audits.ts";
import { apply } from "./apply.ts";
import { Books, isLive } from "./books.ts";
import { engineFills, engineOrders, enginePositions, engineTriggers } from "./schema.ts";

type Row = Record<string, unknown>;

interface Expected {
  table: SQLiteTable;
  key: SQLiteColumn;
  rows: Row[];
}

function take<Value>(map: Map<string, Value>, wanted: (value: Value) => boolean): Value[] {
  const taken = [...map].filter(([, value]) => wanted(value));
  for (const [key] of taken) map.delete(key);
  return taken.map(([, value]) => value);
}

function differences({ table, key, rows }: Expected, stored: Row[]): string[] {
  const byKey = new Map(stored.map((row) => [row[key.name], row]));
  return rows.flatMap((row) => {
    const found = byKey.get(row[key.name]);
    const wrong = Object.keys(row).filter((field) => found?.[field] !== row[field]);
    const fault = found ? `differs from the log in ${wrong.join(", ")}` : "is missing";
    return wrong.length > 0 ? [`The row of ${getTableName(table)} with ${key.name} ${row[key.name]} ${fault}.`] : [];
  });
}

/** Keeps only what can still change, so its memory follows the open orders and the accounts, not the history. */
export class EngineReplay implements Replay {
  readonly #books = new Books();
  readonly #totals = new Map<SQLiteTable, number>();

  async compare(db: Database, records: readonly WalRecord[], last: boolean): Promise<Partial<Findings>> {
    for (const record of records) apply(this.#books, record);
    const expected = this.#takeFinished(last);
    const queries = [
      ...expected.map(({ table, key, rows }) => {
        const keys = rows.map((row) => row[key.name] as number);
        return db.select().from(table).where(inList(key, keys));
      }),
      ...(last ? expected.map(({ table }) => db.select({ rows: count() }).from(table)) : []),
    ];
    const results: Row[][] = await db.batch(queries as [(typeof queries)[0]]);

    const findings = expected.map((one, index) => {
      const total = (this.#totals.get(one.table) ?? 0) + one.rows.length;
      this.#totals.set(one.table, total);
      const mismatches = differences(one, results[index] ?? []);
      const held = Number(results[expected.length + index]?.[0]?.rows ?? 0);
      if (held > total) mismatches.push(`${getTableName(one.table)} has ${held} rows, but the log makes ${total}.`);
      return { checked: one.rows.length, mismatches };
    });
    return together(...findings);
  }

  #takeFinished(all: boolean): Expected[] {
    const books = this.#books;
    const { fills } = books;
    books.fills = [];
    books.fillIds.clear();
    return [
      { table: engineFills, key: engineFills.number, rows: fills },
      { table: engineOrders, key: engineOrders.seq, rows: take(books.orders, (order) => all || !isLive(order)) },
      {
        table: engineTriggers,
        key: engineTriggers.seq,
        rows: take(books.triggers, ({ status }) => all || status !== "armed"),
      },
      { table: enginePositions, key: enginePositions.number, rows: all ? books.positionRows() : [] },
    ];
  }
}

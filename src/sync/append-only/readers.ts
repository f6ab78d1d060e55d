// The two ways to find a table's rows by position: by its own key, or through its journal.
import { and, asc, eq, getTableColumns, gte, lt } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { takeWhile } from "es-toolkit";
import type { Range } from "../../core/ranges.ts";
import type { Cells, Column } from "../../store/archive/parquet.ts";
import { rowFormat } from "../../store/archive/row-format.ts";
import type { ArchiveTable, Piece } from "../../store/archive/table-archive.ts";
import type { Database } from "../../store/database.ts";
import { RowCache } from "../../store/row-cache.ts";
import { asPart, primaryKeyFields, type Row, type Table } from "../../store/table.ts";
import { remove, type Write } from "../../store/write.ts";
import { type Insertion, type Journal, UPDATED } from "./journal.ts";
import type { AppendOnlyTable, KeyOrder } from "./model.ts";

export interface TableReader {
  readonly archived: ArchiveTable;
  /** The archive orders rows by a number of which each position has so many. */
  readonly keysPerPosition: number;
  /** The place of the column that holds the source's id, or -1. */
  readonly sourceIndex: number;
  /** Once rows are archived, only a rebuild can give them again. */
  readonly isConsumed: boolean;
  position(cells: Cells): number;
  toRow(cells: Cells): Row;
  isUpdated(db: Database): Promise<boolean>;
  /** The rows of the range's first positions: about `limit`, or one whole position if that has more. */
  read(db: Database, range: Range, limit: number): Promise<Piece>;
  /** The writes that forget what was kept only to archive the positions before this. */
  forget(until: number): Write[];
}

/** Drops the last position of a list that was cut short, and reads more if that leaves nothing. */
async function wholePositions<Item>(
  [from, to]: Range,
  limit: number,
  position: (item: Item) => number,
  read: (limit: number) => Promise<{ items: Item[]; isCut: boolean }>,
): Promise<{ items: Item[]; until: number }> {
  const { items, isCut } = await read(limit);
  const until = isCut ? Math.min(to, position(items.at(-1) as Item)) : to;
  if (until <= from) return wholePositions([from, to], 2 * limit, position, read);
  return { items: items.filter((item) => position(item) >= from && position(item) < until), until };
}

/** As in SQL, a table that sources can share has the column `source`. */
function layoutOf(table: Table, source: string) {
  const format = rowFormat(table);
  const hasSource = asPart(table) !== undefined && !format.columns.some(({ name }) => name === "source");
  const columns: Column[] = hasSource ? [...format.columns, { name: "source", type: "text" }] : format.columns;
  return {
    columns,
    sourceIndex: hasSource ? format.columns.length : -1,
    toCells: (row: Row): Cells => (hasSource ? [...format.toCells(row), source] : format.toCells(row)),
    toRow: format.toRow,
  };
}

function keyReader({ name, table }: AppendOnlyTable, order: KeyOrder, source: string): TableReader {
  const { columns, sourceIndex, toCells, toRow } = layoutOf(table, source);
  const { keysPerPosition = 1 } = order;
  const keyColumns = primaryKeyFields(table).map((field) => getTableColumns(table)[field] as SQLiteColumn);
  const key = getTableColumns(table)[order.key] as SQLiteColumn;
  const keyIndex = columns.findIndex((column) => column.name === key.name);
  const position = (cells: Cells) => Math.floor((cells[keyIndex] as number) / keysPerPosition);
  return {
    archived: { name, columns, position: key.name, time: (cells) => order.time(rowFormat(table).toLazyRow(cells)) },
    keysPerPosition,
    sourceIndex,
    isConsumed: false,
    position,
    toRow,
    isUpdated: async () => false,
    async read(db, range, limit) {
      const within = and(gte(key, range[0] * keysPerPosition), lt(key, range[1] * keysPerPosition));
      const { items, until } = await wholePositions(range, limit, position, async (most) => {
        const rows = await db
          .select()
          .from(table)
          .where(within)
          .orderBy(...keyColumns)
          .limit(most);
        return { items: rows.map(toCells), isCut: rows.length === most };
      });
      return { rows: items, until };
    },
    forget: () => [],
  };
}

const ORIGIN_COLUMNS: Column[] = [
  { name: "tidemark_block", type: "integer" },
  { name: "tidemark_time", type: "time" },
];

function journalReader({ name, table }: AppendOnlyTable, journal: Journal, source: string): TableReader {
  const { columns, sourceIndex, toCells, toRow } = layoutOf(table, source);
  const isOwn = eq(journal.table, name);
  const keyFields = primaryKeyFields(table);
  const isBigint = keyFields.map((field) => getTableColumns(table)[field]?.dataType === "bigint");

  function keyOf([, , ...values]: Insertion): Row {
    const parsed = values.map((value, index) => (isBigint[index] ? BigInt(value as string) : value));
    return Object.fromEntries(keyFields.map((field, index) => [field, parsed[index]]));
  }

  /** An entry holds one insertion at the head and hundreds in a first sync, so their sizes are looked at first. */
  async function insertionsFrom(db: Database, from: number, limit: number) {
    const most = Math.ceil(limit / 10);
    const order = [asc(journal.position), asc(journal.part)];
    const following = and(isOwn, gte(journal.position, from));
    const sizes = await db
      .select({ count: journal.count })
      .from(journal)
      .where(following)
      .orderBy(...order)
      .limit(most);
    let total = 0;
    const taken = takeWhile(sizes, ({ count }) => {
      total += count;
      return total - count < limit;
    }).length;
    const entries =
      taken > 0
        ? await db
            .select()
            .from(journal)
            .where(following)
            .orderBy(...order)
            .limit(taken)
        : [];
    const items = entries.flatMap(({ insertions }): Insertion[] => JSON.parse(insertions));
    return { items, isCut: taken < sizes.length || taken === most };
  }

  return {
    archived: {
      name,
      columns: [...columns, ...ORIGIN_COLUMNS],
      position: "tidemark_block",
      time: (cells) => cells[columns.length + 1] as number,
    },
    keysPerPosition: 1,
    sourceIndex,
    isConsumed: true,
    position: (cells) => cells[columns.length] as number,
    toRow,
    isUpdated: async (db) =>
      (
        await db
          .select()
          .from(journal)
          .where(and(isOwn, eq(journal.position, UPDATED)))
      ).length > 0,
    async read(db, range, limit) {
      const list = (most: number) => insertionsFrom(db, range[0], most);
      const { items, until } = await wholePositions(range, limit, ([position]) => position, list);
      const cache = new RowCache(db);
      const stored = cache.table(table);
      const keys = items.map(keyOf);
      for (const key of keys) stored.want(key);
      await cache.load();
      const rows = items.flatMap(([position, time], index) => {
        const row = stored.get(keys[index] as Row);
        return row ? [[...toCells(row), position, time]] : [];
      });
      return { rows, until };
    },
    forget: (until) => [remove(journal, and(isOwn, gte(journal.position, 0), lt(journal.position, until)))],
  };
}

export function tableReader(table: AppendOnlyTable, source: string): TableReader {
  return "journal" in table.order
    ? journalReader(table, table.order.journal, source)
    : keyReader(table, table.order, source);
}

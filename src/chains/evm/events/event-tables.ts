// For a source without handlers: a table for each event, with a row for each log.

import type { AbiEvent, AbiParameter } from "viem";
import { MAX_ROW_BYTES, textBytes } from "../../../store/limits.ts";
import type { RowCache } from "../../../store/row-cache.ts";
import type { Row, Table } from "../../../store/table.ts";
import { COLUMN_TYPES, type ColumnTypeName } from "../../../store/user-tables/column-types.ts";
import { SYSTEM_COLUMNS, snakeCase } from "../../../store/user-tables/definition.ts";
import { type ColumnRef, index, primaryKey } from "../../../store/user-tables/indexes.ts";
import { storedTable, table, type UserTable } from "../../../store/user-tables/table.ts";
import type { KeyOrder } from "../../../sync/append-only/model.ts";
import { areNamed, isHashed } from "./abi.ts";
import type { Delivery, Undecoded } from "./handlers/deliveries.ts";
import type { Subscription } from "./model.ts";

const LOG_COLUMNS = {
  block: "integer",
  logIndex: "integer",
  ts: "integer",
  transactionHash: "hex",
  address: "hex",
} as const;

export const EVENT_ORDER: KeyOrder = { key: "block", time: ({ ts }) => ts as number };

/** Beside those: what `/v1/tables` takes as parameters, and what no column may be called. */
const RESERVED = ["source", "order", "limit", "cursor", "format", "_", "get_sql", "constructor", "__proto__"];

/** Leaves room within a name's 63 characters for what sets it apart from another. */
const MAX_NAME = 56;
const MAX_ARGUMENT_NAME = 36;

/** In hex digits. Less data fits into a row however it is escaped, and however its values overlap. */
const ALWAYS_FITTING_DATA = 100_000;

function columnType(input: AbiParameter): ColumnTypeName {
  const { type } = input;
  if (isHashed(input)) return "hex";
  if (type.endsWith("]") || type === "tuple") return "json";
  if (type.includes("int")) return Number(/\d+/.exec(type)?.[0] ?? 256) > 48 ? "bigint" : "integer";
  return type === "string" ? "text" : type === "bool" ? "boolean" : "hex";
}

/** The name, or else the first of `name_2`, `name_3`, … that is free. It is then taken. */
function claimName(wanted: string, taken: Set<string>): string {
  let name = wanted;
  for (let count = 2; taken.has(snakeCase(name)); count++) name = `${wanted}_${count}`;
  taken.add(snakeCase(name));
  return name;
}

function argumentColumns({ inputs }: AbiEvent) {
  const reserved = [...Object.keys(LOG_COLUMNS).map(snakeCase), ...RESERVED, ...SYSTEM_COLUMNS];
  const taken = new Set(reserved);
  return inputs.map((input, place) => {
    const name = (input.name ?? "").replace(/\W/g, "_").slice(0, MAX_ARGUMENT_NAME);
    const prefixed = `arg${name.charAt(0).toUpperCase() + name.slice(1) || place}`;
    const field = claimName(/^[a-z_]/i.test(name) && !reserved.includes(snakeCase(name)) ? name : prefixed, taken);
    return { field, type: columnType(input), key: areNamed(inputs) ? (input.name as string) : place, input };
  });
}

function fitsRow(columns: ReturnType<typeof argumentColumns>, row: Row): boolean {
  const cells = columns.map(({ field, type }) => COLUMN_TYPES[type].encode(row[field] as never));
  return textBytes([...cells, row.transactionHash, row.address]) <= MAX_ROW_BYTES;
}

function eventTable(name: string, { event, filters }: Subscription) {
  const columns = argumentColumns(event);
  const types = [...Object.entries(LOG_COLUMNS), ...columns.map(({ field, type }) => [field, type] as const)];
  const { addresses } = filters[0] ?? {};
  const hasOneAddress = Array.isArray(addresses) && filters.every((one) => String(one.addresses) === String(addresses));
  const indexed = [
    ...(hasOneAddress ? [] : ["address"]),
    "ts",
    ...columns.filter(({ input }) => input.indexed).map(({ field }) => field),
  ];
  const declared = table(
    name,
    (t) => Object.fromEntries(types.map(([field, type]) => [field, t[type]().notNull()])),
    (c) => [
      primaryKey({ columns: [c.block, c.logIndex] as [ColumnRef, ColumnRef] }),
      ...indexed.map((field) => index().on(c[field] as ColumnRef)),
    ],
  );
  return { declared: declared as UserTable, columns };
}

/** Overloads are told apart by their order in the ABI: `token_transfer`, `token_transfer_2`. */
export function eventTables(source: string, subscriptions: readonly Subscription[]) {
  const taken = new Set<string>();
  const all = new Map(
    subscriptions.map((subscription) => {
      const name = snakeCase(`${subscription.contract}_${subscription.event.name}`).replace(/\W/g, "_");
      return [subscription, eventTable(claimName(name.slice(0, MAX_NAME), taken), subscription)];
    }),
  );

  /** The batch has whole blocks that the tables lack, so no row has to be read. */
  function write(parts: Iterable<Delivery[]>, rows: RowCache, undecoded: Undecoded[]): void {
    const targets = new Map(
      [...all].map(([subscription, { declared, columns }]) => {
        const cached = rows.table<Table>(storedTable(declared, source));
        return [subscription, { cached, columns, block: -1, logIndex: -1 }];
      }),
    );
    for (const part of parts) {
      for (const { log, blockStart, subscription, event } of part) {
        const target = targets.get(subscription);
        if (!target) continue;
        const { block, address, transactionHash } = log;
        // Some nodes repeat an index, count for each transaction, or count from below zero in an unsigned integer.
        const given = log.logIndex | 0;
        const logIndex = target.block === block ? Math.max(given, target.logIndex + 1) : given;
        target.block = block;
        target.logIndex = logIndex;

        const row: Row = { block, logIndex, ts: log.timestamp, transactionHash, address };
        for (const { field, key } of target.columns) row[field] = (event.args as Row)[key];
        // Anyone can emit such a log, so it must not stop the source.
        if (log.data.length < ALWAYS_FITTING_DATA || fitsRow(target.columns, row)) target.cached.put(row);
        else undecoded.push({ log, blockStart, subscription, reason: "its arguments are too large for a row" });
      }
    }
  }

  return { tables: [...all.values()].map(({ declared }) => declared), write };
}

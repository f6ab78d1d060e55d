// Raw logs as Parquet. Hex is text, so that DuckDB and Spark compare it with what a block explorer shows.

import { chunk, sumBy } from "es-toolkit";
import { parquetMetadata, parquetRead, type SchemaElement } from "hyparquet";
import { ByteWriter, type ColumnSource, ParquetWriter } from "hyparquet-writer";
import type { Address, Hex } from "viem";
import { archivePrefix, type SegmentFormat } from "../../../sync/stream/segment-log.ts";
import type { RawLog } from "./model.ts";

type Type = Omit<SchemaElement, "name">;

const INTEGER: Type = { type: "INT64", repetition_type: "REQUIRED" };
const TIME: Type = { ...INTEGER, converted_type: "TIMESTAMP_MILLIS" };
const TEXT: Type = { type: "BYTE_ARRAY", converted_type: "UTF8", repetition_type: "REQUIRED" };
const OPTIONAL_TEXT: Type = { ...TEXT, repetition_type: "OPTIONAL" };

const COLUMNS: [name: string, type: Type, value: (log: RawLog) => unknown][] = [
  ["block_number", INTEGER, (log) => BigInt(log.block)],
  ["block_hash", TEXT, (log) => log.blockHash],
  ["block_timestamp", TIME, (log) => log.timestamp * 1000],
  ["log_index", INTEGER, (log) => BigInt(log.logIndex)],
  ["transaction_index", INTEGER, (log) => BigInt(log.transactionIndex)],
  ["transaction_hash", TEXT, (log) => log.transactionHash],
  ["address", TEXT, (log) => log.address],
  ["topic0", OPTIONAL_TEXT, (log) => log.topics[0] ?? null],
  ["topic1", OPTIONAL_TEXT, (log) => log.topics[1] ?? null],
  ["topic2", OPTIONAL_TEXT, (log) => log.topics[2] ?? null],
  ["topic3", OPTIONAL_TEXT, (log) => log.topics[3] ?? null],
  ["data", TEXT, (log) => log.data],
  ["filters", TEXT, (log) => log.filters.join()],
  ["included", OPTIONAL_TEXT, (log) => log.included && JSON.stringify(log.included)],
];

type Topic = Hex | null;
type Row = [bigint, Hex, number, bigint, bigint, Hex, Address, Topic, Topic, Topic, Topic, Hex, string, string | null];

/** A group is encoded and decoded at once, so this bounds the memory that a huge block takes beside its logs. */
const ROWS_PER_GROUP = 5_000;

/** Values that seldom repeat. Each is hex, which is one byte to a character. */
const UNIQUE = ["transaction_hash", "topic1", "topic2", "topic3", "data"];

/** Single words gain too little from Snappy for its time. Longer data is mostly padding. */
const MIN_COMPRESSED_LENGTH = 100;

/** The writer would encode each by itself, which took a third of its time. */
function asBytes(values: readonly unknown[]): (Uint8Array | null)[] {
  const all = new TextEncoder().encode(values.join(""));
  let offset = 0;
  return values.map((value) => {
    if (typeof value !== "string") return null;
    offset += value.length;
    return all.subarray(offset - value.length, offset);
  });
}

const countBlocks = (logs: readonly RawLog[]): number => new Set(logs.map(({ block }) => block)).size;

function encode(logs: readonly RawLog[]): Uint8Array {
  const writer = new ByteWriter();
  const schema = [
    { name: "root", num_children: COLUMNS.length },
    ...COLUMNS.map(([name, type]) => ({ name, ...type })),
  ];
  const file = new ParquetWriter({ writer, schema });
  for (const group of chunk(logs, ROWS_PER_GROUP)) {
    const columnData = COLUMNS.map(([name, type, value]): ColumnSource => {
      const data = group.map(value);
      // Where logs are few to a block, a dictionary of the blocks' hashes saves little.
      const isUnique = UNIQUE.includes(name) || (name === "block_hash" && 2 * countBlocks(group) > group.length);
      if (!isUnique) return { name, data, statistics: type.type === "INT64" || name === "address" };
      const codec =
        sumBy(data, (hex) => String(hex).length) > MIN_COMPRESSED_LENGTH * data.length ? "SNAPPY" : "UNCOMPRESSED";
      return { name, data: asBytes(data), statistics: false, encoding: "PLAIN", codec };
    });
    file.write({ columnData, rowGroupSize: ROWS_PER_GROUP });
  }
  file.finish();
  return writer.getBytes();
}

function toLog(row: Row, filterLists: Map<string, string[]>): RawLog {
  const filters = filterLists.get(row[12]) ?? row[12].split(",");
  filterLists.set(row[12], filters);
  return {
    key: 0,
    block: Number(row[0]),
    blockHash: row[1],
    timestamp: Number(row[2]) / 1000,
    logIndex: Number(row[3]),
    transactionIndex: Number(row[4]),
    transactionHash: row[5],
    address: row[6],
    topics: row.slice(7, 11).filter((topic) => topic !== null) as Hex[],
    data: row[11],
    filters,
    included: row[13] === null ? null : JSON.parse(row[13]),
  };
}

/** A damaged file gives no logs, which has the engine read its blocks again. */
async function decode(file: ArrayBuffer): Promise<RawLog[]> {
  const logs: RawLog[] = [];
  const filterLists = new Map<string, string[]>();
  const onComplete = (rows: unknown[][]) => {
    for (const row of rows) logs.push(toLog(row as Row, filterLists));
  };
  try {
    const metadata = parquetMetadata(file);
    for (const group of metadata.row_groups) {
      const rowStart = logs.length;
      await parquetRead({ file, metadata, rowStart, rowEnd: rowStart + Number(group.num_rows), onComplete });
    }
    return logs;
  } catch {
    return [];
  }
}

export function parquetLogs(sourceId: string): SegmentFormat<RawLog> {
  return { prefix: `${archivePrefix(sourceId)}logs/`, extension: "parquet", encode, decode };
}

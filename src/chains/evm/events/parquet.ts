// Raw logs as the archive keeps them. Hex is text, so that DuckDB and Spark compare it with what a block explorer shows.
import type { Address, Hex } from "viem";
import type { Cells, Column } from "../../../store/archive/parquet.ts";
import type { SegmentFormat } from "../../../sync/stream/segment-log.ts";
import type { RawLog } from "./model.ts";

const COLUMNS: Column[] = [
  { name: "block_number", type: "integer" },
  { name: "block_hash", type: "text" },
  { name: "block_timestamp", type: "time" },
  { name: "log_index", type: "integer" },
  { name: "transaction_index", type: "integer" },
  { name: "transaction_hash", type: "text" },
  { name: "address", type: "text" },
  { name: "topic0", type: "text", optional: true },
  { name: "topic1", type: "text", optional: true },
  { name: "topic2", type: "text", optional: true },
  { name: "topic3", type: "text", optional: true },
  { name: "data", type: "text" },
  { name: "filters", type: "text" },
  { name: "included", type: "text", optional: true },
  { name: "key", type: "integer" },
];

type Topic = Hex | null;
type Place = [block: number, blockHash: Hex, timestamp: number, logIndex: number, transactionIndex: number, Hex];
type Row = [...Place, Address, Topic, Topic, Topic, Topic, Hex, filters: string, included: string | null, key: number];

const toCells = (log: RawLog): Cells => [
  log.block,
  log.blockHash,
  log.timestamp,
  log.logIndex,
  log.transactionIndex,
  log.transactionHash,
  log.address,
  log.topics[0] ?? null,
  log.topics[1] ?? null,
  log.topics[2] ?? null,
  log.topics[3] ?? null,
  log.data,
  log.filters.join(),
  log.included && JSON.stringify(log.included),
  log.key,
];

function toRow(cells: Cells): RawLog {
  const row = cells as Row;
  return {
    key: row[14],
    block: row[0],
    blockHash: row[1],
    timestamp: row[2],
    logIndex: row[3],
    transactionIndex: row[4],
    transactionHash: row[5],
    address: row[6],
    topics: row.slice(7, 11).filter((topic) => topic !== null) as Hex[],
    data: row[11],
    filters: row[12].split(","),
    included: row[13] === null ? null : JSON.parse(row[13]),
  };
}

export const PARQUET_LOGS: SegmentFormat<RawLog> = { columns: COLUMNS, toCells, toRow, time: (row) => (row as Row)[2] };

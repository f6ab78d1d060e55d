import { deepStrictEqual } from "node:assert";
import { execFile } from "node:child_process";
import { globSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { promisify } from "node:util";
import { range } from "es-toolkit";
import { encodeBigint } from "../src/store/user-tables/bigint.ts";
import { findProgram, startPostgres } from "../test/support/postgres.ts";
import type { Benchmark, Row } from "./support/benchmark.ts";
import { count, type Item, onPostgres, startChain, workloadConfig } from "./support/event-chain.ts";
import { scratchDirectory } from "./support/scratch.ts";
import { type BenchWorker, onDemand, startWorker } from "./support/worker.ts";

const TABLE = "tidemark_rows_events_payment";
const PAYERS = 100;
const LOWEST_VALUE = 1_000_000_000;

/** Ten to the power of anything has no factor in common with it, so the values are a shuffle of the ids. */
const STRIDE = 7_919;

const payerSql = `'0x' || (10000000000 + id % ${PAYERS})`;
const valueSql = (rows: number) => `(${LOWEST_VALUE} + id * ${STRIDE} % ${rows})`;

async function* timePages(worker: BenchWorker, where: string, rows: number): AsyncIterable<Row> {
  const middle = rows / 2;
  const pages = [
    { by: "the primary key", query: `id.gte=${middle}`, field: "id", nth: (n: number) => middle + n },
    { by: "an indexed address", query: "payer=0x10000000007", field: "id", nth: (n: number) => 7 + PAYERS * n },
    {
      by: "an indexed amount, descending",
      query: `value.lte=${LOWEST_VALUE + middle}&order=-value`,
      field: "value",
      nth: (n: number) => LOWEST_VALUE + middle - n,
    },
  ];
  for (const { by, query, field, nth } of pages) {
    const first = `/v1/tables/payment?${query}`;
    const { next } = await worker.json<{ next: string }>(first);
    const second = `${first}&cursor=${encodeURIComponent(next)}`;
    const { items } = await worker.json<{ items: Item[] }>(second);
    deepStrictEqual(
      items.map((item) => Number(item[field])),
      range(100, 200).map(nth),
    );
    const value = Math.max(await worker.latency(first), await worker.latency(second));
    yield { what: `${count(rows)} rows ${where}, by ${by}`, value, unit: "ms", atMost: 10 };
  }
}

// Making the indexes afterwards is many times quicker than filling them row by row.

function fillPostgres({ url, query }: Awaited<ReturnType<typeof startPostgres>>, rows: number): Promise<unknown> {
  const indexes = query(
    `SELECT indexrelid::regclass, pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = '${TABLE}'::regclass AND NOT indisprimary`,
  );
  const statements = [
    `DROP INDEX ${indexes.map(([name]) => name)}`,
    `INSERT INTO ${TABLE} SELECT id, ${payerSql}, ${valueSql(rows)} FROM generate_series(0, ${rows - 1}::bigint) AS id`,
    "SET maintenance_work_mem = '1GB'",
    ...indexes.map(([, definition]) => definition),
    `VACUUM ANALYZE ${TABLE}`,
    "CHECKPOINT",
  ];
  const flags = ["--no-psqlrc", "--set=ON_ERROR_STOP=1", ...statements.map((sql) => `--command=${sql}`)];
  return promisify(execFile)(findProgram("psql") ?? "psql", [url, ...flags]);
}

/** In the file of a stopped Worker, since D1 ends a statement after 30 seconds. */
function fillD1(state: string, rows: number): void {
  const file = globSync(join(state, "v3/d1/*/*.sqlite")).find((path) => !path.endsWith("metadata.sqlite"));
  using db = new DatabaseSync(file as string);
  const indexes = db.prepare("SELECT name, sql FROM sqlite_master WHERE type = 'index' AND tbl_name = ?").all(TABLE);
  db.exec("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
  for (const { name } of indexes) db.exec(`DROP INDEX "${name}"`);
  const blanks = encodeBigint(BigInt(LOWEST_VALUE)).replace(/\d+/, "");
  const ids = `WITH RECURSIVE ids(id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM ids LIMIT ${rows})`;
  db.prepare(`${ids} INSERT INTO ${TABLE} SELECT id, ${payerSql}, ? || ${valueSql(rows)} FROM ids`).run(blanks);
  for (const { sql } of indexes) db.exec(String(sql));
  db.exec("PRAGMA journal_mode = WAL");
}

export default {
  title: "A page of 100 rows from a large table: the slower of the first page and the next",
  order: 1.8,
  async *run(bench) {
    const rows = bench.quick ? 100_000 : 10_000_000;
    const { node } = await startChain(bench, { blocks: 1, transfers: 1 }, 12_000);
    const config = workloadConfig("indexed");
    using postgres = await startPostgres();
    // Each request connects anew, so a deployment has a pooler such as Hyperdrive.
    const DATABASE_URL = await postgres.startPooler();
    const variables = { RPC_URLS: node.url, DATABASE_URL, AUDIT_POINTS: "0", ...onDemand() };
    const stores = {
      "in Postgres behind PgBouncer": { config: onPostgres(config, "public"), variables, state: scratchDirectory() },
      "in D1": { config, variables, state: scratchDirectory() },
    };
    for (const options of Object.values(stores)) {
      await using worker = await startWorker(options);
      await worker.cycle({ steps: ["index"] });
    }

    const filled = fillPostgres(postgres, rows);
    fillD1(stores["in D1"].state, rows);
    await filled;
    for (const [where, options] of Object.entries(stores)) {
      await using worker = await startWorker(options);
      // A new isolate takes some hundred requests to reach its speed.
      await worker.latency("/v1/tables/payment", 200);
      yield* timePages(worker, where, rows);
    }
  },
} satisfies Benchmark;

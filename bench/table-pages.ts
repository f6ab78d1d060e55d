import { deepStrictEqual } from "node:assert";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { range } from "es-toolkit";
import { encodeBigint } from "../src/store/user-tables/bigint.ts";
import { findProgram, startPostgres } from "../test/support/postgres.ts";
import type { Benchmark, Row } from "./support/benchmark.ts";
import { count, type Item, onPostgres, startChain, workloadConfig } from "./support/event-chain.ts";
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

async function fillPostgres(url: string, rows: number): Promise<void> {
  const run = async (sql: string) =>
    (await promisify(execFile)(findProgram("psql") ?? "psql", [url, "--no-psqlrc", "-At", `--command=${sql}`])).stdout;
  const indexes = `FROM pg_index WHERE indrelid = '${TABLE}'::regclass AND NOT indisprimary`;
  const definitions = await run(`SELECT pg_get_indexdef(indexrelid) || ';' ${indexes}`);
  await run(await run(`SELECT 'DROP INDEX ' || indexrelid::regclass || ';' ${indexes}`));
  const ids = `generate_series(0, ${rows - 1}::bigint) AS id`;
  await run(`INSERT INTO ${TABLE} SELECT id, ${payerSql}, ${valueSql(rows)} FROM ${ids}`);
  await run(`SET maintenance_work_mem = '1GB'; SET max_parallel_maintenance_workers = 0; ${definitions}`);
  await run(`VACUUM ANALYZE ${TABLE}`);
  await run("CHECKPOINT");
}

async function fillD1({ workerd }: BenchWorker, rows: number): Promise<void> {
  const db = await workerd.miniflare.getD1Database("DB");
  const indexes = `SELECT name, sql FROM sqlite_master WHERE type = 'index' AND tbl_name = '${TABLE}' AND sql IS NOT NULL`;
  const { results } = await db.prepare(indexes).all<{ name: string; sql: string }>();
  for (const { name } of results) await db.prepare(`DROP INDEX "${name}"`).run();
  const blanks = encodeBigint(BigInt(LOWEST_VALUE)).replace(/\d+/, "");
  const ids = `WITH RECURSIVE ids(id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM ids LIMIT ${rows})`;
  const fill = `${ids} INSERT INTO ${TABLE} SELECT id, ${payerSql}, ? || ${valueSql(rows)} FROM ids`;
  await db.prepare(fill).bind(blanks).run();
  for (const { sql } of results) await db.prepare(sql).run();
}

export default {
  title: "A page of 100 rows from a large table: the slower of the first page and the next",
  order: 1.8,
  async *run(bench) {
    const rows = bench.quick ? 100_000 : 10_000_000;
    const { node } = await startChain(bench, { blocks: 1, transfers: 1 }, 12_000);
    const config = workloadConfig("indexed");
    const variables = { RPC_URLS: node.url, AUDIT_POINTS: "0", ...onDemand() };
    using postgres = await startPostgres();
    await using overPostgres = await startWorker({
      config: onPostgres(config, "public"),
      // Each request connects anew, so a deployment has a pooler such as Hyperdrive.
      variables: { ...variables, DATABASE_URL: await postgres.startPooler() },
    });
    await using overD1 = await startWorker({ config, variables });
    await Promise.all([overPostgres, overD1].map((worker) => worker.cycle({ steps: ["index"] })));
    await Promise.all([fillPostgres(postgres.url, rows), fillD1(overD1, rows)]);
    yield* timePages(overPostgres, "in Postgres behind PgBouncer", rows);
    yield* timePages(overD1, "in D1", rows);
  },
} satisfies Benchmark;

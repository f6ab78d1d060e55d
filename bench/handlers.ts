import { deepStrictEqual, strictEqual } from "node:assert";
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { range } from "es-toolkit";
import type { RawLog } from "../src/chains/evm/events/model.ts";
import type { EvmNode } from "../src/sim/client.ts";
import { holder, ZERO_ADDRESS } from "../src/sim/evm/logs/spec.ts";
import { startPostgres } from "../test/support/postgres.ts";
import type { Bench, Benchmark, Row } from "./support/benchmark.ts";
import { type Database, openDatabase } from "./support/database.ts";
import { count, onPostgres, readTable, startChain, startOn, sync, workloadConfig } from "./support/event-chain.ts";
import { addressIn, checkTables, readChain, tokenRows } from "./support/event-rows.ts";
import { LATENCY_MS } from "./support/loop-history.ts";
import { scratchDirectory } from "./support/scratch.ts";
import { secondsFor, until } from "./support/timing.ts";
import { configFile, onDemand, startWorker } from "./support/worker.ts";

/** Gives a function that deploys a config in the place of the one before, with nothing in memory. */
function deployments(node: EvmNode, database: Database, schema: string) {
  const state = scratchDirectory();
  const common = { RPC_URLS: node.url, DATABASE_URL: database.url, AUDIT_POINTS: "0" };
  return (config: string, variables = {}) =>
    startWorker({ config: onPostgres(config, schema), variables: { ...common, ...onDemand(), ...variables }, state });
}

/** The token's config, with a handler that counts each amount twice. */
function editedToken(): string {
  const file = workloadConfig("token");
  const code = readFileSync(file, "utf8")
    .replace("= event.args;", "= { ...event.args, value: 2n * event.args.value };")
    // The copy lies in another folder.
    .replaceAll('from ".', `from "${dirname(file)}/.`);
  return configFile(code);
}

async function* replay(bench: Bench, database: Database): AsyncIterable<Row> {
  const events = bench.quick ? 20_000 : 200_000;
  const { node } = await startChain(bench, { blocks: 1.5 * events, transfers: events, holders: events / 10 }, 12_000);
  const deploy = deployments(node, database, "replay");
  {
    await using worker = await deploy(workloadConfig("token"));
    await worker.cycle({ steps: ["index"] });
  }
  const { account, transfer } = tokenRows(await readChain(node));
  const doubled = {
    account: account.map((row) => ({ ...row, balance: 2n * row.balance })),
    transfer: transfer.map((row) => ({ ...row, value: 2n * row.value })),
  };

  await using worker = await deploy(editedToken());
  const minted = async () =>
    (await database.select("SELECT balance FROM replay.account WHERE address = $1", [ZERO_ADDRESS]))[0].balance;
  const before = await minted();
  const seconds = await secondsFor(async () => {
    await worker.post("/admin/run", { steps: ["index"] });
    await until(async () => (await minted()) !== before);
  });
  await checkTables(doubled, (table) => database.select(`SELECT * FROM replay.${table}`));
  const what = `A replay of ${count(events)} transfers after an edit of their handler, until the new tables answer`;
  yield { what, value: events / seconds, unit: "events/s", atLeast: 100_000 };
}

async function* manyHolders(bench: Bench, database: Database): AsyncIterable<Row> {
  const [holders, events] = bench.quick ? [100_000, 10_000] : [1_000_000, 100_000];
  const { node, head } = await startChain(bench, { blocks: 1, transfers: 1, holders }, 1);
  const deploy = deployments(node, database, "holders");
  {
    await using worker = await deploy(workloadConfig("token"));
    await sync(worker, head);
  }
  const fill = "INSERT INTO holders.tidemark_rows_events_account SELECT unnest($1::text[]), 0 ON CONFLICT DO NOTHING";
  await database.select(fill, [range(holders).map(holder).sort()]);
  await database.select("ANALYZE");

  async function rateWith(QUERY_DELAY_MS: string): Promise<number> {
    const { block } = await node.act<{ block: number }>("mine", [{ blocks: 1.5 * events, transfers: events, holders }]);
    await node.act("books");
    await using worker = await deploy(workloadConfig("token"), { QUERY_DELAY_MS });
    await node.resetStats();
    await worker.post("/admin/run", { steps: ["index"] });
    await until(async () => (await node.stats()).calls > 0);
    return events / (await secondsFor(() => until(async () => (await database.cursor("holders")) >= block)));
  }
  const near = await rateWith("0");
  const far = await rateWith("10");
  const { account, transfer } = tokenRows(await readChain(node));
  await checkTables({ account: account.filter(({ balance }) => balance !== 0n), transfer }, (table) =>
    database.select(`SELECT * FROM holders.${table} WHERE ${table === "account" ? "balance <> 0" : "true"}`),
  );
  yield {
    what: `${count(events)} transfers among ${count(holders)} stored holders, from a cold cache`,
    value: near,
    unit: "events/s",
  };
  yield { what: "With 10 ms added to each query, as a share of that", value: far / near, unit: "×", atLeast: 0.5 };
}

async function* calls(bench: Bench): AsyncIterable<Row> {
  const events = bench.quick ? 3_000 : 20_000;
  const { node, head } = await startChain(
    bench,
    { blocks: 1.5 * events, transfers: events, holders: events / 10 },
    12_000,
  );
  await using worker = await startOn(node, "calls", { AUDIT_POINTS: "0", ...onDemand() });
  const seconds = await secondsFor(() => sync(worker, head));
  const { callsByMethod } = await node.stats();

  // No block has two transfers, so the running balance is that at the block's end.
  const balances = new Map([[ZERO_ADDRESS as string, 0n]]);
  const expected = (await node.act<RawLog[]>("logs", {})).map(({ block, topics, data }) => {
    const [, from, to] = topics.map(addressIn) as [string, string, string];
    balances.set(from, (balances.get(from) ?? 0n) - BigInt(data));
    balances.set(to, (balances.get(to) ?? 0n) + BigInt(data));
    return [block, to, to === ZERO_ADDRESS ? "0" : String(balances.get(to))];
  });
  strictEqual(expected.length, events);
  const stored = (await readTable(worker, "receipt")).map(({ block, to, balance }) => [block, to, String(balance)]);
  deepStrictEqual(stored, expected);
  const what = `${count(events)} transfers that each read a balance with \`readContract\`, on D1`;
  yield { what, value: events / seconds, unit: "events/s", atLeast: 1_500 };
  yield {
    what: "Their calls of `eth_call` an event",
    value: (callsByMethod.eth_call ?? 0) / events,
    unit: "calls",
    atMost: 1.1,
  };
}

export default {
  title: `Handlers under strain, on Postgres at ${LATENCY_MS} ms a request`,
  order: 1.65,
  hasLargeChains: true,
  async *run(bench) {
    using postgres = await startPostgres();
    await using database = openDatabase(postgres.url);
    yield* replay(bench, database);
    yield* manyHolders(bench, database);
    yield* calls(bench);
  },
} satisfies Benchmark;

import { deepStrictEqual, ok } from "node:assert";
import { startPostgres } from "../test/support/postgres.ts";
import ponderPackage from "./ponder/package.json" with { type: "json" };
import { anvilFile, startDefiChain } from "./support/anvil.ts";
import type { Benchmark } from "./support/benchmark.ts";
import { runPonder } from "./support/ponder.ts";
import { type BenchWorker, configFile, onDemand, startWorker } from "./support/worker.ts";

const COLUMNS = {
  holding: ["token", "holder", "balance"],
  item: ["id", "owner"],
  pool: ["address", "symbols", "reserve0", "reserve1", "supply", "swaps"],
  swap: ["block", "position", "hash", "time", "pool", "buyer", "sold", "bought"],
};

async function ourRows(worker: BenchWorker, table: string, columns: readonly string[]): Promise<string[][]> {
  const rows: string[][] = [];
  for (let query: string | null = ""; query !== null; ) {
    const path: string = `/v1/tables/${table}?limit=1000${query}`;
    const { items, next } = await worker.json<{ items: Record<string, unknown>[]; next: string | null }>(path);
    rows.push(...items.map((item) => columns.map((column) => String(item[column]))));
    query = next && `&cursor=${encodeURIComponent(next)}`;
  }
  return rows;
}

export default {
  title: `Beside Ponder ${ponderPackage.dependencies.ponder}: the same handlers, on Uniswap v2, ERC-20s and an ERC-721 in anvil`,
  order: 3,
  async *run({ quick }) {
    await using anvil = await startDefiChain();
    const { chain } = anvil;
    for (const [a, b] of [
      [0, 1],
      [0, 2],
      [1, 2],
    ]) {
      await chain.openPair(a, b);
      await chain.trade(quick ? 10 : 100);
    }
    const { block: endBlock } = await chain.head();
    // Ponder stores nothing as history that it does not take for final.
    await chain.rpc("anvil_mine", 100, 1);

    const config = configFile(`import { defineConfig, evmEvents, factory, primaryKey, table } from "tidemark";
      import { defineContracts, defineHandlers, defineTables } from ${JSON.stringify(anvilFile("defi-app.ts"))};
      const tables = defineTables(table, primaryKey);
      const contracts = defineContracts(factory, ${JSON.stringify(chain.addresses)}, { startBlock: 0, endBlock: ${endBlock} });
      const on = defineHandlers(tables);
      export default defineConfig({
        sources: [evmEvents({ id: "defi", chainId: 31337, rpcUrlsVar: "RPC_URLS", contracts, tables, on })],
      });`);
    await using worker = await startWorker({ config, variables: { RPC_URLS: anvil.url, ...onDemand() } });
    await worker.cycle({ steps: ["index"] });

    using postgres = await startPostgres();
    await runPonder("events", { rpcUrl: anvil.url, addresses: chain.addresses, endBlock }, postgres.url);
    for (const [table, columns] of Object.entries(COLUMNS)) {
      const theirs = postgres.query(`SELECT ${columns.map((column) => `"${column}"`)} FROM bench.${table}`);
      const ours = await ourRows(worker, table, columns);
      ok(ours.length > 0);
      deepStrictEqual(ours.sort(), theirs.sort());
      yield { what: `Rows of \`${table}\`, each the same in both`, value: ours.length, unit: "rows" };
    }
  },
} satisfies Benchmark;

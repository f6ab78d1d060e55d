// What the benchmarks of EVM events share: a chain, a Worker on it, and the check of the token's tables.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "../../src/client/index.ts";
import { nowSeconds } from "../../src/core/time.ts";
import type { EvmNode } from "../../src/sim/client.ts";
import type { Stretch } from "../../src/sim/evm/logs/spec.ts";
import type { Bench } from "./benchmark.ts";
import { checkTables, readChain, tokenRows } from "./event-rows.ts";
import { blocks } from "./events/blocks.ts";
import { LATENCY_MS } from "./loop-history.ts";
import { until } from "./timing.ts";
import { ADMIN_TOKEN, type BenchWorker, configFile, startWorker } from "./worker.ts";

export type Item = Record<string, string | number>;

export const count = (value: number): string => value.toLocaleString("en");

/** A chain whose history ends now. */
export async function startChain(
  { networks }: Bench,
  history: Stretch & { blocks: number },
  blockMs: number,
  live?: Stretch,
) {
  const head = blocks.startBlock + history.blocks - 1;
  const timeline = { genesis: { block: head, time: nowSeconds() }, eras: [{ firstBlock: 0, blockMs }] };
  const activity = { firstBlock: blocks.startBlock, history: [history], live };
  const node = await networks.evmNode({ chainId: 1, series: [], timeline, activity }, { latencyMs: LATENCY_MS });
  // The simulator works its history out when it is first asked, which must not be timed.
  await node.act("books");
  return { node, head };
}

export const workloadConfig = (name: string): string => join(import.meta.dirname, `events/${name}.config.ts`);

export function startOn(node: EvmNode, workload: string, variables = {}): Promise<BenchWorker> {
  return startWorker({ config: workloadConfig(workload), variables: { RPC_URLS: node.url, ...variables } });
}

/** The config, with its tables in a schema of the Postgres at `DATABASE_URL`. Each query waits `QUERY_DELAY_MS`. */
export function onPostgres(config: string, schema: string): string {
  return configFile(`import config from ${JSON.stringify(config)};
    import { postgres } from "tidemark/postgres";
    import { delayed } from ${JSON.stringify(join(import.meta.dirname, "delayed-store.ts"))};
    export default { ...config, store: delayed(postgres({ urlVar: "DATABASE_URL", schema: "${schema}" })) };`);
}

/** Waits until the source has committed the block. */
export async function reach(worker: BenchWorker, block: number): Promise<void> {
  await until(async () => {
    // Each look reads the database, on the thread that is being timed.
    await sleep(50);
    const { sources } = (await (await fetch(`${worker.url}/health`)).json()) as { sources: Item[] };
    const { state, reason, cursor } = sources[0] as Item;
    if (!["stopped", "syncing", "live"].includes(String(state))) throw new Error(`The source is ${state}: ${reason}`);
    return Number(cursor) >= block;
  });
}

export async function sync(worker: BenchWorker, block: number): Promise<void> {
  await worker.post("/admin/run", { steps: ["index"] });
  await reach(worker, block);
}

export async function readTable(worker: BenchWorker, name: string): Promise<Item[]> {
  return (await createClient(worker.url, { token: ADMIN_TOKEN }).table(name)).items as Item[];
}

export async function checkToken(worker: BenchWorker, node: EvmNode): Promise<void> {
  await checkTables(tokenRows(await readChain(node)), (table) => readTable(worker, table));
}

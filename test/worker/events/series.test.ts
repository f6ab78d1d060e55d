import { range, sumBy } from "es-toolkit";
import { keccak256, maxUint256, parseAbi, toHex } from "viem";
import { describe, expect, test } from "vitest";
import { defineConfig, evmEvents, factory } from "../../../src/index.ts";
import { advance } from "../support/deployment.ts";
import { isTransfer, NO_AUDIT, recorder, seenRows, sync, Token } from "./logs-support.ts";
import { eventChain, FACTORY, logOf, pairAbi, pairCreated, SOURCE, START, TOKEN } from "./support.ts";

const volume = { id: "volume", event: "Token:Transfer", value: ({ event }) => event.args.value, decimals: 18 };
const transfers = { id: "transfers", event: "Token:Transfer" };

const summing = (options = {}) =>
  evmEvents({ ...SOURCE, contracts: { Token }, on: {}, interval: "1m", series: [volume, transfers], ...options });

/** Blocks come every 2 s, so the quiet stretches hold whole minutes. */
const HISTORY = [
  { blocks: 70 },
  { blocks: 100, transfers: 60 },
  { blocks: 70 },
  { blocks: 50, transfers: 20 },
  { blocks: 70 },
];

async function synced(source = summing(), options = {}) {
  const chain = await eventChain({ history: HISTORY, ...options });
  const worker = await chain.deploy(source, NO_AUDIT);
  await sync(worker);
  return { chain, worker };
}

const redeploy = (worker, source) => worker.redeploy(defineConfig({ sources: [source] }));

async function points(worker, id) {
  const { points } = await worker.json(`/v1/series/${id}`);
  return points.map(({ ts, raw }) => [Date.parse(ts) / 1000, raw]);
}

const amount = ({ data }) => BigInt(data);

/** From the chain's own logs: each interval from that of the first block, up to that of the head. */
async function expected(
  chain,
  { value = amount, wanted = isTransfer, interval = 60, from = START, to = undefined } = {},
) {
  const startOf = async (block) => Math.floor((await chain.header(block)).time / interval) * interval;
  const logs = (await chain.logs({ from, to })).filter(wanted);
  return range(await startOf(from), (await startOf(to)) + (to ? interval : 0), interval).map((ts) => {
    const own = logs.filter(({ timestamp }) => ts <= timestamp && timestamp < ts + interval);
    return [ts, String(own.reduce((sum, log) => sum + value(log), 0n))];
  });
}

describe("series from events", () => {
  test("sums and counts are exact, a quiet interval is zero, and the open one is absent", async () => {
    const large = {
      ...transfers,
      id: "constructor",
      value: ({ event }) => (event.args.value % 2n ? 1 : undefined),
      decimals: 0,
    };
    const { chain, worker } = await synced(summing({ series: [volume, transfers, large] }));
    const sums = await expected(chain);
    expect(sums.filter(([, raw]) => raw === "0").length).toBeGreaterThan(2);
    expect(await points(worker, "volume")).toEqual(sums);
    expect(await points(worker, "transfers")).toEqual(await expected(chain, { value: () => 1n }));
    expect(await points(worker, "constructor")).toEqual(await expected(chain, { value: (log) => amount(log) % 2n }));
    expect((await worker.json("/v1/series/volume")).freshness).toMatchObject({ stale: false, complete: true });

    // Only a later block shows that an interval is over.
    await chain.mine({ transfers: 3 });
    await advance(120);
    await sync(worker);
    expect(await points(worker, "volume")).toEqual(sums);
    expect((await worker.json("/v1/series/volume")).freshness).toMatchObject({ stale: true, complete: false });
    await chain.mine({ blocks: 60 });
    await sync(worker);
    expect(await points(worker, "volume")).toEqual(await expected(chain));
  });

  test("a sum may pass 256 bits, either way, beside handlers that do not want its event", async () => {
    const abi = parseAbi(["event Moved(uint256 amount)"]);
    const moved = (id, sign) => ({
      id,
      event: "Vault:Moved",
      value: ({ event }) => sign * event.args.amount,
      decimals: 0,
    });
    const contracts = { Token, Vault: { abi, address: TOKEN, startBlock: START } };
    const series = [moved("in", 1n), moved("out", -1n), volume];
    const { chain, worker } = await synced(recorder(contracts, ["Token:Transfer"], { interval: "1m", series }));
    for (const _ of range(3)) {
      await chain.emit(logOf(TOKEN, abi[0], [maxUint256]));
      await sync(worker);
    }
    await chain.mine({ blocks: 30 });
    await sync(worker);
    expect((await points(worker, "in")).at(-1)[1]).toBe(String(3n * maxUint256));
    expect((await points(worker, "out")).at(-1)[1]).toBe(String(-3n * maxUint256));
    expect(await points(worker, "volume")).toEqual(await expected(chain));
    expect(await seenRows()).toHaveLength((await chain.logs()).filter(isTransfer).length);
  });

  test.each([40, 200])("a reorg of %i blocks replaces whole intervals", async (depth) => {
    const { chain, worker } = await synced(summing({ on: undefined }));
    await chain.mine({ blocks: 45, transfers: 20 });
    await sync(worker);
    const before = await points(worker, "volume");
    await chain.reorg(depth, { blocks: depth + 1, transfers: 9 });
    await sync(worker);
    expect(await points(worker, "volume")).toEqual(await expected(chain));
    expect(await points(worker, "volume")).not.toEqual(before);
  });

  test("an edit is replayed from the stored logs, and nothing is served on the wrong grid meanwhile", async () => {
    const { chain, worker } = await synced(summing({ series: [volume] }));
    await chain.node.set({ down: "http-503" });
    const doubled = { ...volume, value: ({ event }) => 2n * event.args.value };
    await redeploy(worker, summing({ interval: "2m", series: [doubled, transfers] }));
    const meanwhile = await worker.json("/v1/series/transfers");
    expect(meanwhile).toMatchObject({ points: [], freshness: { stale: true, complete: false } });
    expect(await points(worker, "volume")).toEqual([]);

    await sync(worker);
    expect(await points(worker, "volume")).toEqual(
      await expected(chain, { interval: 120, value: (log) => 2n * amount(log) }),
    );
    expect(await points(worker, "transfers")).toEqual(await expected(chain, { interval: 120, value: () => 1n }));

    await redeploy(worker, summing({ interval: "2m", series: [volume, transfers] }));
    await sync(worker);
    expect(await points(worker, "volume")).toEqual(await expected(chain, { interval: 120 }));
  });

  test.each(["sum", "last"])("a period is partial if its points are taken back while its %s is read", async (agg) => {
    const { chain, worker } = await synced();
    const restore = await worker.backUp();
    await chain.mine({ blocks: 190, transfers: 20 });
    await sync(worker);
    worker.store.beforeRead = async ({ sql }) => {
      if (!sql.includes("tidemark_sums")) return;
      worker.store.beforeRead = null;
      await restore();
    };
    const { rows } = await worker.json(`/v1/query?series=transfers&interval=2m&agg=${agg}`);
    expect(rows.at(-2)).toMatchObject({ values: { transfers: null }, partial: ["transfers"] });
  });

  test("a factory that is added later is summed from its own start", async () => {
    const { chain, worker } = await synced(summing(), { history: { blocks: 300, transfers: 50, pools: 3, swaps: 60 } });
    const address = factory({ address: FACTORY, event: pairCreated, parameter: "pair", startBlock: START });
    const contracts = { Token, Pair: { abi: pairAbi, address, startBlock: START + 100 } };
    await redeploy(worker, summing({ contracts, series: [volume, { id: "swaps", event: "Pair:Swap" }] }));
    expect(await points(worker, "swaps")).toEqual([]);
    expect(await points(worker, "volume")).toEqual(await expected(chain));

    await sync(worker);
    const wanted = ({ topics }) => topics[0].startsWith("0xd78ad95f");
    const swaps = await expected(chain, { from: START + 100, wanted, value: () => 1n });
    expect(sumBy(swaps, ([, count]) => Number(count))).toBeGreaterThan(10);
    expect(await points(worker, "swaps")).toEqual(swaps);
    expect(await points(worker, "volume")).toEqual(await expected(chain));
  });

  test("a series ends with the interval of its endBlock, and stays fresh", async () => {
    const to = START + 130;
    const { chain, worker } = await synced(summing({ contracts: { Token: { ...Token, endBlock: to } } }));
    await advance(3_600);
    expect(await points(worker, "volume")).toEqual(await expected(chain, { to }));
    expect((await worker.json("/v1/series/volume")).freshness).toMatchObject({ stale: false, complete: true });
  });

  test("an event counts once where the handlers' batch has to stop short", async () => {
    const read = ({ event, context }) => {
      const args = [keccak256(toHex(event.id)).slice(0, 42)];
      return context.client.readContract({ ...Token, functionName: "balanceOf", args });
    };
    const chain = await eventChain({ history: [{ blocks: 60, transfers: 80 }, { blocks: 30 }] });
    const worker = await chain.deploy(summing({ on: { "Token:Transfer": read } }), { CLOUDFLARE_PLAN: "free" });
    await worker.cycleUntilHealthy();
    expect(await points(worker, "volume")).toEqual(await expected(chain));
  });

  test("a value that is no integer halts the source before its block, and names the series", async () => {
    const { chain, worker } = await synced(summing({ series: [{ ...volume, value: () => 0.5 }] }));
    const [{ block }] = (await chain.logs()).filter(isTransfer);
    const { status, reason } = await worker.health();
    expect(status).toBe(503);
    expect(reason).toMatch(new RegExp(`The series volume failed at block ${block}.*gave 0.5`));
    expect((await worker.json("/v1/series/volume")).freshness.stale).toBe(true);
  });
});

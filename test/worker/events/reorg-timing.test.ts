// Reorgs that come while the source is doing something other than following the head.
import { toEventSelector } from "viem";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { defineConfig, evmEvents, factory, table } from "../../../src/index.ts";
import { expectLive, expectSeen, isTransfer, NO_AUDIT, recorder, sync, Token } from "./logs-support.ts";
import { eventChain, FACTORY, logOf, pairAbi, pairCreated, SOURCE, START, TOKEN } from "./support.ts";

const OTHER = "0x70c0000000000000000000000000000000000002";
const ofOther = (transfers) => ({ also: [{ token: OTHER, transfers }] });
const redeploy = (worker, source) => worker.redeploy(defineConfig({ sources: [source] }));

test("a reorg while a handler has halted the source takes back the blocks before the halt", async () => {
  const chain = await eventChain();
  const bad = await chain.mine({ transfers: 2 }, { blocks: 2 }, { transfers: 1 });
  const { hash } = await chain.header(bad);
  const hashes = table("hashes", (t) => ({ id: t.text().primaryKey(), hash: t.hex().notNull() }));
  const on = {
    "Token:Transfer": async ({ event, context }) => {
      if (event.block.hash === hash) throw new Error("unexpected");
      await context.db.insert(hashes).values({ id: event.id, hash: event.block.hash });
    },
  };
  const worker = await chain.deploy(evmEvents({ ...SOURCE, contracts: { Token }, tables: { hashes }, on }), NO_AUDIT);
  await sync(worker);
  expect(await worker.health()).toMatchObject({ status: 503, cursor: bad - 1 });

  await chain.reorg(4, { blocks: 2 }, { transfers: 1 }, { blocks: 2 });
  await worker.cycleUntilHealthy();
  const { items } = await worker.json("/v1/tables/hashes?limit=1000");
  const logs = (await chain.logs()).filter(({ address }) => address === TOKEN);
  expect(items.map((row) => row.hash)).toEqual(logs.map(({ blockHash }) => blockHash));
});

test("a reorg while an added contract's history is read mixes no branches", async () => {
  const chain = await eventChain({ history: [{ blocks: 100, transfers: 20, ...ofOther(5) }, { transfers: 2 }, {}] });
  const worker = await chain.deploy(recorder(), NO_AUDIT);
  await sync(worker);

  let reorg;
  const real = globalThis.fetch;
  const spy = vi.spyOn(globalThis, "fetch").mockImplementation(async (url, init) => {
    const asksForOther = /eth_getLogs/.test(init?.body) && init.body.includes(OTHER);
    if (asksForOther) reorg ??= chain.node.act("reorg", { depth: 2, stretches: [{}, ofOther(1), {}] });
    if (asksForOther) await reorg;
    return real(url, init);
  });
  onTestFinished(() => spy.mockRestore());
  await redeploy(worker, recorder({ Token: { ...Token, address: [TOKEN, OTHER] } }));
  await worker.cycleUntilHealthy();
  await sync(worker);
  expect(reorg).toBeDefined();
  await expectLive(worker, chain);
  await expectSeen(chain, ({ address }) => [TOKEN, OTHER].includes(address));
});

test("a reorg just after a deploy that adds a contract and changes a table's key", async () => {
  const source = (address, key) => {
    const latest = table("latest", (t) => ({ [key]: t.hex().primaryKey(), block: t.bigint().notNull() }));
    const handler = ({ event: { log, block }, context }) =>
      context.db
        .insert(latest)
        .values({ [key]: log.address, block: block.number })
        .onConflictDoUpdate({ block: block.number });
    const contracts = { Token: { ...Token, address } };
    return evmEvents({ ...SOURCE, contracts, tables: { latest }, on: { "Token:Transfer": handler } });
  };
  const chain = await eventChain();
  const worker = await chain.deploy(source(TOKEN, "address"), NO_AUDIT);
  await sync(worker);
  await chain.mine({ transfers: 1 });
  await sync(worker);
  await worker.kill();
  const head = await chain.reorg(1, {}, { transfers: 1, ...ofOther(1) });
  await redeploy(worker, source([TOKEN, OTHER], "token"));
  await worker.cycleUntilHealthy(2);
  const { items } = await worker.json("/v1/tables/latest");
  expect(items).toEqual([TOKEN, OTHER].sort().map((token) => ({ token, block: String(head) })));
});

test("a reorg while a factory is out of the config takes back its children too", async () => {
  const address = factory({ address: FACTORY, event: pairCreated, parameter: "pair" });
  const withPairs = recorder({ Pair: { abi: pairAbi, address, startBlock: START } }, ["Pair:Sync"]);
  const chain = await eventChain();
  const worker = await chain.deploy(withPairs, NO_AUDIT);
  await chain.mine({ pools: 1, transfers: 1 });
  await sync(worker);
  const { address: orphan } = (await chain.books()).pools.at(-1);
  await redeploy(worker, recorder());
  await worker.cycleUntilHealthy();
  await chain.reorg(1, {}, { transactions: [{ logs: [logOf(orphan, pairAbi[1], [1n, 2n])] }] });
  await worker.cycleUntilHealthy();
  await redeploy(worker, withPairs);
  await worker.cycleUntilHealthy();
  await expectSeen(chain, (log) => log.topics[0] === toEventSelector(pairAbi[1]) && log.address !== orphan);
});

const SWAP = toEventSelector(pairAbi[0]);
const Pair = {
  abi: pairAbi,
  address: factory({ address: FACTORY, event: pairCreated, parameter: "pair" }),
  startBlock: START,
};
const isTransferOrSwap = (log) => isTransfer(log) || log.topics[0] === SWAP;
const chainWithSwaps = () => eventChain({ history: { blocks: 200, transfers: 40, pools: 1, swaps: 30 } });

/** The reorg comes after the call for a range's transfers, and before that for its swaps. */
function reorgBeforeSwaps(chain, depth, block) {
  const pending = { reorg: undefined };
  const real = globalThis.fetch;
  const spy = vi.spyOn(globalThis, "fetch").mockImplementation(async (url, init) => {
    const reaches = Number(/"toBlock":"(\w+)"/.exec(init?.body)?.[1]) >= block;
    if (reaches && init.body.includes(SWAP)) {
      const stretches = [{ blocks: depth + 1, transfers: 7, swaps: 25 }];
      pending.reorg ??= chain.node.act("reorg", { depth, stretches });
      await pending.reorg;
    }
    return real(url, init);
  });
  onTestFinished(() => spy.mockRestore());
  return pending;
}

test.for([
  ["the first final range", 150, START + 60],
  ["the last final range", 150, START + 110],
  ["the range up to the head", 60, START + 190],
])("a reorg between two calls for %s mixes no branches", async ([, depth, block]) => {
  const chain = await chainWithSwaps();
  const worker = await chain.deploy(recorder({ Token, Pair }, ["Token:Transfer", "Pair:Swap"]), NO_AUDIT);
  const pending = reorgBeforeSwaps(chain, depth, block);
  await worker.cycleUntilHealthy();
  await sync(worker);
  expect(pending.reorg).toBeDefined();
  await expectLive(worker, chain);
  await expectSeen(chain, isTransferOrSwap);
});

describe("a page of final blocks that is cut short", () => {
  const hashes = table("hashes", (t) => ({ id: t.text().primaryKey(), hash: t.hex().notNull() }));

  /** `beforeSwap` may throw. */
  function source(beforeSwap) {
    const record = ({ event, context }) => context.db.insert(hashes).values({ id: event.id, hash: event.block.hash });
    const onSwap = (input) => {
      beforeSwap(Number(input.event.block.number));
      return record(input);
    };
    const on = { "Token:Transfer": record, "Pair:Swap": onSwap };
    return evmEvents({ ...SOURCE, contracts: { Token, Pair }, tables: { hashes }, on });
  }

  test("mixes no branches", async () => {
    const chain = await chainWithSwaps();
    let isBroken = true;
    const failLate = (block) => {
      if (isBroken && block > START + 80) throw new Error("unexpected");
    };
    const worker = await chain.deploy(source(failLate), NO_AUDIT);
    reorgBeforeSwaps(chain, 150, START + 60);
    await sync(worker);
    expect(await worker.health()).toMatchObject({ state: "halted" });

    isBroken = false;
    await worker.cycleUntilHealthy();
    const { items } = await worker.json("/v1/tables/hashes?limit=1000");
    const logs = (await chain.logs()).filter(isTransferOrSwap);
    expect(items.map((row) => row.hash)).toEqual(logs.map(({ blockHash }) => blockHash));
  });

  test("is not taken back for a reorg that came before it was read", async () => {
    const chain = await chainWithSwaps();
    const blocks = [];
    const readingsOfFirstSwap = () => blocks.filter((block) => block === blocks[0]).length;
    const failOnSecondReading = (block) => {
      blocks.push(block);
      if (block > START + 20 && readingsOfFirstSwap() > 1) throw new Error("unexpected");
    };
    const worker = await chain.deploy(source(failOnSecondReading), NO_AUDIT);
    reorgBeforeSwaps(chain, 150, START + 110);
    await sync(worker);
    await sync(worker);
    expect(await worker.health()).toMatchObject({ state: "halted" });

    const readings = readingsOfFirstSwap();
    await sync(worker);
    expect(readingsOfFirstSwap()).toBe(readings);
  });
});

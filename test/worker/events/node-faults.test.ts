import { toEventSelector } from "viem";
import { describe, expect, test } from "vitest";
import { defineConfig, factory } from "../../../src/index.ts";
import { ADDRESS_CAPS, RANGE_CAPS, RESULT_CAPS } from "../../../src/sim/evm/logs/caps.ts";
import { advance, untilByAlarm } from "../support/deployment.ts";
import { expectLive, expectSeen, isTransfer, NO_AUDIT, recorder, seenRows, sync, Token } from "./logs-support.ts";
import { eventChain, FACTORY, holder, logOf, pairAbi, pairCreated, START, TOKEN } from "./support.ts";

const HISTORY = [
  { blocks: 150, transfers: 100, pools: 2, swaps: 20 },
  { transfers: 45 },
  { blocks: 250, transfers: 60, swaps: 20 },
];

const transferOf = (value) =>
  logOf(TOKEN, "event Transfer(address indexed a, address indexed b, uint256 c)", [holder(1), holder(2), value]);

async function synced(nodes, { history = HISTORY, source = recorder(), variables = {} } = {}) {
  const chain = await eventChain({ history, nodes });
  const worker = await chain.deploy(source, { ...NO_AUDIT, ...variables });
  await sync(worker);
  return { chain, worker };
}

/** History, and then new blocks at the head, both come out right. */
async function expectRight(nodes, options = {}) {
  const { chain, worker } = await synced(nodes, options);
  await expectLive(worker, chain);
  await chain.mine({ blocks: 3, transfers: 8 }, { transfers: 40 }, {});
  await sync(worker);
  await expectLive(worker, chain);
  expect(await expectSeen(chain)).toBeGreaterThan(48);
  return { chain, worker };
}

describe("caps", () => {
  // The first of each kind stands for the rest in the quick suite.
  const styles = (caps) => Object.keys(caps).map((style, index) => [style, index === 0 ? {} : { tags: "slow" }]);

  for (const [style, options] of styles(RANGE_CAPS)) {
    test(`on the range, in the words of ${style}`, options, async () => {
      const { chain } = await expectRight([{ logRangeCap: { blocks: 20, style } }]);
      expect(await chain.calls("eth_getLogs")).toBeLessThan(100);
    });
  }

  for (const [style, options] of styles(RESULT_CAPS)) {
    test(`on the results, in the words of ${style}, with a block that has more`, options, async () => {
      await expectRight([{ logResultCap: { logs: 30, style } }]);
    });
  }

  for (const [style, options] of styles(ADDRESS_CAPS)) {
    test(`on the addresses, in the words of ${style}`, options, async () => {
      const address = [TOKEN, ...Array.from({ length: 20 }, (_, index) => holder(index))];
      const source = recorder({ Token: { ...Token, address } });
      const { chain } = await expectRight([{ logAddressCap: { addresses: 6, style } }], { source });
      expect(await chain.calls("eth_getLogs")).toBeLessThan(100);
    });
  }

  test("a stated cap outlives the object", async () => {
    const { chain, worker } = await synced([{ logRangeCap: { blocks: 10, style: "geth" } }]);
    await worker.kill();
    await chain.resetCalls();
    await chain.mine({ blocks: 50, transfers: 5 }, { transfers: 1 });
    await sync(worker);
    expect(await chain.calls("eth_getLogs")).toBe(6);
  });

  test("an endpoint that fails every eth_getLogs gives way to the next", async () => {
    await expectRight([{ logResultCap: { logs: 0, style: "unheard-of" } }, {}]);
  });
});

describe("faults without an error", () => {
  test.each([
    [{ logsCutAt: 37 }],
    [{ logsCutAt: 5 }],
    [{ logsCutAt: 10, reversedLogs: true }],
    [{ logsCutAt: 37, missingMethods: ["eth_getBlockReceipts"] }],
    [{ repeatedLogs: true }],
    [{ removedLogs: true }],
    [{ logIndexes: "per-transaction", reversedLogs: true }],
    [{ logIndexes: "huge" }],
    [{ blockTimestamps: "absent" }],
    [{ blockTimestamps: "zero" }],
    [{ zeroTransactionHashes: true, blooms: "ones" }],
    [{ blooms: "zero" }],
  ])("%j", (faults) => expectRight([faults]).then(() => {}));

  test("an empty list at random, where logs were to be expected", async () => {
    const { chain, worker } = await synced([{}]);
    await chain.node.set({ flaky: { emptyLogs: 0.3 } });
    for (const _ of [1, 2, 3, 4, 5, 6]) {
      await chain.mine({ blocks: 2, transfers: 12 });
      await sync(worker);
      await expectSeen(chain, isTransfer, { to: (await worker.health()).cursor });
    }
  });

  test("a timestamp that is a number costs no header", async () => {
    const { chain } = await expectRight([{ blockTimestamps: "number" }]);
    expect(await chain.calls("eth_getBlockByNumber")).toBeLessThan(40);
  });

  test.each([[{}], [{ repeatedLogs: true, reversedLogs: true }]])(
    "logs that are alike but for an index that is always zero, %j",
    async (faults) => {
      const twins = { transactions: [{ logs: [5n, 5n].map(transferOf) }] };
      const history = [twins, { transactions: [{ logs: [7n, 6n, 7n, 8n].map(transferOf) }] }];
      const { chain, worker } = await synced([{ logIndexes: "zero", ...faults }], { history });
      await chain.mine({ blocks: 1 }, twins);
      await sync(worker);
      expect(await expectSeen(chain)).toBe(8);
    },
  );

  test.each([
    ["per-transaction", "block"],
    ["zero", "block"],
    ["zero", "zero"],
    ["huge", "block"],
  ])("an added event keeps its place in a transaction, with indexes by %s and then by %s", async (...numberings) => {
    const [before, after] = numberings.map((by) => ({ logIndexes: by === "block" ? null : by }));
    const chain = await eventChain({ history: { blocks: 200, transfers: 200, pools: 1, swaps: 30 }, nodes: [before] });
    const address = factory({ address: FACTORY, event: pairCreated, parameter: "pair" });
    const contracts = { Token, Pair: { abi: pairAbi, address, startBlock: START } };
    const worker = await chain.deploy(recorder(contracts, ["Token:Transfer", "Pair:Swap"]), NO_AUDIT);
    await sync(worker);

    await chain.node.set(after);
    await worker.redeploy(
      defineConfig({ sources: [recorder(contracts, ["Token:Transfer", "Pair:Swap", "Pair:Sync"])] }),
    );
    await worker.cycleUntilHealthy();
    // A swap has six arguments, and a sync has two.
    const sizes = { [toEventSelector(pairAbi[0])]: 6, [toEventSelector(pairAbi[1])]: 2 };
    const handled = (await seenRows()).filter(({ contract }) => contract.startsWith("Pair"));
    expect(handled.map(({ args }) => args.split(",").length)).toEqual(
      (await chain.logs()).flatMap(({ topics }) => sizes[topics[0]] ?? []),
    );
  });

  describe("a log index that trails the head", () => {
    test.each([
      ["logs in every block", [{ blocks: 6, transfers: 12 }]],
      ["empty blocks last", [{ blocks: 2, transfers: 4 }, { blocks: 2 }]],
      ["other contracts' logs last", [{ transfers: 4 }, { blocks: 2, swaps: 4 }]],
    ])("holds the cursor back: %s", async (_, mined) => {
      const { chain, worker } = await synced([{}]);
      await chain.node.set({ logLagBlocks: 4 });
      await chain.mine(...mined);
      await worker.cron();
      await sync(worker);
      const { cursor, missing } = await worker.health();
      expect(missing).toBeGreaterThan(0);
      await expectSeen(chain, isTransfer, { to: cursor });
      await advance(120);
      expect((await worker.health()).status).toBe(503);

      await chain.node.set({ logLagBlocks: 0 });
      await chain.mine({ blocks: 70 });
      await sync(worker);
      await expectLive(worker, chain);
      await expectSeen(chain);
    });

    test("far into final blocks", async () => {
      const { chain, worker } = await synced([{ logLagBlocks: 200 }]);
      const { status, cursor } = await worker.health();
      expect(status).toBe(503);
      expect(await expectSeen(chain, isTransfer, { to: cursor })).toBeGreaterThan(100);
    });

    test("after a reorg of blocks that it had reached", async () => {
      const { chain, worker } = await synced([{}, {}]);
      await Promise.all(chain.nodes.map((node) => node.set({ logLagBlocks: 120 })));
      await chain.reorg(150, { blocks: 151, transfers: 150 });
      const ancestor = (await chain.head()) - 151;
      await untilByAlarm(async () => (await worker.health()).cursor <= ancestor + 31);
      await chain.nodes[1].set({ logLagBlocks: 0 });
      await untilByAlarm(async () => (await worker.health()).cursor > ancestor + 150);
      await worker.cycleUntilHealthy();
      await expectSeen(chain);
    });

    test("while it is trusted, and for longer than blocks take to become final", async () => {
      const { chain, worker } = await synced([{ blooms: "ones" }]);
      const mineAndWait = async (stretch) => {
        await chain.mine(stretch);
        const head = await chain.head();
        await untilByAlarm(async () => (await worker.health()).cursor === head);
      };
      // The bloom hints at a log, and the index passes the test.
      await mineAndWait({ swaps: 1 });
      await chain.node.set({ logLagBlocks: 1_000 });
      await mineAndWait({ transfers: 1 });

      await chain.mine({ blocks: 100, transfers: 100 });
      await sync(worker);
      await chain.node.set({ logLagBlocks: 0 });
      await worker.cycleUntilHealthy();
      await expectSeen(chain);
    });

    test("gives way to an endpoint that keeps up", () => expectRight([{ logLagBlocks: 3 }, {}]).then(() => {}));
  });

  describe("pruned history", () => {
    test.each([
      [{ logsPrunedBelow: { block: START + 50 } }],
      [{ logsPrunedBelow: { block: START + 300, keepsReceipts: true } }],
      [{ logsOnlyByHash: true }],
    ])("halts the source, until an endpoint has it: %j", async (faults) => {
      const { chain, worker } = await synced([faults]);
      const reason = expect.stringContaining(`no logs of block ${START}`);
      expect(await worker.health()).toMatchObject({ status: 503, state: "halted", reason });
      expect(await seenRows()).toEqual([]);

      const archive = await chain.addNode();
      await worker.redeploy(worker.config, { RPC_URLS: `${chain.node.url},${archive.url}` });
      await sync(worker);
      await expectLive(worker, chain);
      await expectSeen(chain);
    });

    test("is noticed within a cycle, when a deep reorg has it read again", async () => {
      const { chain, worker } = await synced([{}]);
      await advance(60);
      await chain.node.set({ logsPrunedBelow: { block: START + 300, keepsReceipts: true } });
      await chain.reorg(150, { blocks: 190, transfers: 190 });
      const head = await chain.head();
      await untilByAlarm(() => worker.health().then(({ state, cursor }) => state === "halted" || cursor === head));
      expect(await worker.health()).toMatchObject({ state: "halted", reason: expect.stringContaining("no logs of") });
    });
  });
});

describe("limits", () => {
  test.each([
    [{}],
    [{ blockTimestamps: "absent", batchCap: { size: 2, style: "geth" } }],
    [{ logRangeCap: { blocks: 5, style: "geth" } }],
  ])("the Free plan's budget is enough: %j", { tags: "slow" }, (faults) =>
    expectRight([faults], {
      variables: { CLOUDFLARE_PLAN: "free" },
      history: [...HISTORY, { blocks: 100, transfers: 3_000 }],
    }).then(() => {}),
  );

  test.each([[{}], [{ logResultCap: { logs: 10_000, style: "infura" } }], [{ logsCutAt: 10_000 }]])(
    "one block with 50,000 logs: %j",
    { tags: "slow" },
    async (faults) => {
      const history = [
        { blocks: 20, transfers: 20 },
        { transactions: [{ logs: [transferOf(1n)], repeat: 50_000 }] },
        { blocks: 100, transfers: 20 },
      ];
      const { chain, worker } = await synced([faults], { history });
      await chain.mine({ blocks: 10 });
      await worker.cycleUntilHealthy();
      expect(await expectSeen(chain)).toBe(50_040);
    },
  );
});

// @module-tag slow
import { beforeAll, describe, expect, test } from "vitest";
import { advance } from "../support/deployment.ts";
import { blockHoursAgo, expectTruth, expectWhole, HOUR, lastHours, tokenSeries } from "../support/evm.ts";
import { hastenTimers } from "../support/timers.ts";
import { expectPartial, hour, INDEX_ONLY, indexed, none, survives } from "./support.ts";

const PRUNED = [
  "missing-trie-node",
  "state-not-available",
  "state-pruned",
  "reth",
  "header-not-found",
  "history-unavailable",
  "execution-reverted",
  "empty-result",
];
const prunedAt = (hours, style) => ({ prunedBelow: { block: blockHoursAgo(hours), style } });
const BSC = { source: { chainId: 56 } };
/** Contracts that were deployed 99 hours ago, which the config does not say. */
const UNDATED = {
  series: tokenSeries(undefined),
  chain: { overrides: Object.fromEntries(["supply", "price"].map((id) => [id, { deployBlock: blockHoursAgo(99) }])) },
};
const withChain = (options, chain) => ({ ...options, chain: { ...options.chain, ...chain } });

// The pauses between a call's tries, but no timeout.
beforeAll(() => hastenTimers(1_000));

describe("a pruned node", () => {
  test.each(PRUNED)("that says %s is soon asked only for what it has", { tags: "slow" }, async (style) => {
    const { stats } = await survives({ hours: 1_000, nodes: [prunedAt(10, style), { latencyMs: 5 }] });
    expect(stats[0].callsByMethod.eth_call).toBeLessThan(500);
  });

  test.each(PRUNED)(
    "that says %s, alone, leaves old hours missing until it is replaced",
    { tags: "slow" },
    async (style) => {
      const run = await indexed({ nodes: [prunedAt(40, style)] });
      // Without the header of the start block, even the length of the history is unknown.
      const oldest = style === "history-unavailable" ? hour(0) : hour(40);
      await expectPartial(run, /could not be (read|found)/, (ts) => ts >= oldest);
      await run.node.set({ prunedBelow: null });
      await run.worker.cycle(INDEX_ONLY);
      await expectWhole(run.worker, run.chain);
    },
  );
});

describe("unreadable hours", () => {
  const broken = (style, from, to) => [{ from: blockHoursAgo(from), to: blockHoursAgo(to), style }];

  test.each([
    ["missing-trie-node", 52, 50],
    ["missing-trie-node", 60, 0],
    ["http-500", 50, 50],
    ["hang", 50, 50],
  ])(
    "with %s from %d to %d hours ago hold back no others, and are filled later",
    { tags: "slow" },
    async (style, from, to) => {
      const variables = { RPC_TIMEOUT: "1", RPC_MAX_RETRIES: "3" };
      const run = await indexed({ nodes: [{ brokenBlocks: broken(style, from, to) }], variables });
      await advance(4 * HOUR);
      await run.worker.cycle(INDEX_ONLY);
      const readable = lastHours(104, hour(-4)).filter((ts) => ts < hour(from) || ts > hour(to));
      expect(await expectTruth(run.worker, run.chain)).toEqual(readable);
      expect(await run.worker.health()).toMatchObject({ status: 503, missing: from - to + 1 });

      await run.node.set({ brokenBlocks: null });
      await run.worker.cycle(INDEX_ONLY);
      expect(await expectTruth(run.worker, run.chain)).toEqual(lastHours(104, hour(-4)));
    },
  );

  test("on one endpoint are read from another", () =>
    survives({ nodes: [{ brokenBlocks: broken("http-500", 60, 50) }, { latencyMs: 20 }] }));
});

describe("a node that answers from the wrong block", () => {
  const WRONG = [{ answersFromLatest: true }, { latestTimestampInCalls: true }, { timestampSkewSeconds: 2 }];

  test.each(WRONG)("by %o has nothing stored", async (node) => {
    await expectPartial(await indexed({ nodes: [node] }), /another block|not its block's/, none);
  });

  test.each(WRONG)("by %o gives way to one that does not", (node) => survives({ nodes: [node, { latencyMs: 20 }] }));

  test("and has stood still for days is not taken for history", () =>
    survives({ nodes: [{ latestTimestampInCalls: true, frozenAt: hour(50) }, { latencyMs: 20 }] }));

  test("is caught on a chain without Multicall3", async () => {
    const run = await indexed({ hours: 10, chain: { multicallBlock: null }, nodes: [{ answersFromLatest: true }] });
    await expectPartial(run, /another block/, none);
  });

  test("is not confused with a chain whose calls see the parent chain's number", () =>
    survives({ source: { chainId: 42_161 }, nodes: [{ l1BlockNumbers: true }] }));

  test("is caught on such a chain by the time", async () => {
    const nodes = [{ l1BlockNumbers: true, answersFromLatest: true }];
    await expectPartial(await indexed({ source: { chainId: 42_161 }, nodes }), /another block/, none);
  });

  test.each([
    ["number", { timestampSkewSeconds: 2 }],
    ["none", { timestampSkewSeconds: -2, l1BlockNumbers: true }],
  ])("by the chain's design is accepted with blockCheck %s", (blockCheck, node) =>
    survives({ source: { blockCheck }, nodes: [node] }),
  );
});

describe("passing faults", () => {
  const KINDS = ["http503", "http429", "truncatedJson", "missingItem", "nullHeader", "headerNotFound"];
  const MORE = ["missingTrieNode", "emptyResult", "wrongBlock"];

  test.each([...KINDS, ...MORE])("of the kind %s change no row", { tags: "slow" }, (kind) =>
    survives({ ...BSC, nodes: [{ flaky: { [kind]: 0.15 } }] }, 3),
  );

  test("of every kind at once, on two endpoints, change no row", () => {
    const flaky = Object.fromEntries([...KINDS, ...MORE, "mutated", "emptyCode"].map((kind) => [kind, 0.03]));
    const node = (seed) => ({ flaky, seed, shuffleReplies: true, headJitterBlocks: 3 });
    const chain = {
      multicallBlock: blockHoursAgo(80),
      overrides: { price: { reverts: [{ from: blockHoursAgo(9) }] } },
    };
    return survives({ chain, nodes: [node(1), node(2)] }, 4);
  });

  test.each([1, 2, 3])("that damage replies are never stored, with seed %d", (seed) =>
    survives({ ...BSC, hours: 200, nodes: [{ flaky: { mutated: 0.2 }, seed }] }, 5),
  );
});

describe("a node that lags", () => {
  test("by days is overruled by one that does not", () => survives({ nodes: [{ frozenAt: hour(50) }, {}] }));

  test("alone is named, and what lies behind it is read", async () => {
    await expectPartial(await indexed({ nodes: [{ frozenAt: hour(50) }] }), /frozen/, (ts) => ts <= hour(51));
  });

  test("behind where it was takes nothing back", async () => {
    const { worker, node, chain } = await survives({});
    await node.set({ frozenAt: hour(5) });
    await advance(HOUR);
    await worker.cycle(INDEX_ONLY);
    expect(await expectTruth(worker, chain)).toEqual(lastHours(100));
    expect(await worker.health()).toMatchObject({ missing: 1 });
  });

  test.each(["unknown-block", { stalledAt: 1 }])("in finality, as %o, holds nothing up", (finality) =>
    survives({ nodes: [{ finality }] }),
  );
});

describe("blocks before Multicall3", () => {
  const late = { multicallBlock: blockHoursAgo(10) };

  test("are read call by call", async () => {
    const { stats } = await survives({ chain: late });
    expect(stats[0].calls / 100).toBeLessThan(8);
  });

  test("are read on a chain that never had it", () => survives({ chain: { multicallBlock: null } }));

  test("keep reverts, short answers and missing code apart", () => {
    const range = (from, to) => ({ from: blockHoursAgo(from), to: blockHoursAgo(to) });
    const overrides = {
      supply: { reverts: [range(60, 50), { ...range(40, 5), reason: "rate limit: batch pruned" }] },
      held: { undecodable: [range(30, 8)] },
      price: { deployBlock: blockHoursAgo(70) },
    };
    return survives({ chain: { ...late, overrides }, nodes: [{ flaky: { missingItem: 0.1, emptyResult: 0.1 } }] }, 4);
  });

  test.each(["empty-result", "execution-reverted"])(
    "are not invented by a node that hides pruning as %s",
    { tags: "slow" },
    async (style) => {
      const run = await indexed({ chain: late, nodes: [prunedAt(40, style)] });
      await expectPartial(run, /could not be read/, (ts) => ts >= hour(40));
    },
  );
});

describe("a series without a start block", () => {
  test.each([
    ["an archive node", [{}]],
    ["a node whose state trails its headers", [{ stateLagBlocks: 5 }]],
    ["a node whose head steps back", [{ headJitterBlocks: 3 }]],
    ["a node that is pruned before the deployment", [prunedAt(200, "missing-trie-node")]],
    ["one that says so as header not found", [prunedAt(200, "header-not-found")]],
    ["the second node, if the first hides its pruning", [prunedAt(40, "empty-result"), { latencyMs: 20 }]],
    ["the second node, if the first shows no code at all", [prunedAt(-1, "empty-result"), { latencyMs: 20 }]],
    ["the second node, if the first ignores the block", [{ answersFromLatest: true }, { latencyMs: 20 }]],
    ["a node that shows no code at random", [{ flaky: { emptyCode: 0.03 } }]],
  ])("starts at the deployment on %s", (_, nodes) => survives({ ...UNDATED, nodes }, 3));

  test.each([
    ["missing-trie-node", {}],
    ["empty-result", {}],
    ["empty-result", { multicallBlock: null }],
  ])("is unhealthy, not short, on a node pruned as %s with %o", { tags: "slow" }, async (style, chain) => {
    const run = await indexed({ ...withChain(UNDATED, chain), nodes: [prunedAt(40, style)] });
    await expectPartial(run, /The start of \w+ could not be found/, (ts) => ts === hour(0));
    await run.node.set({ prunedBelow: null });
    await run.worker.cycle(INDEX_ONLY);
    await expectWhole(run.worker, run.chain);
  });

  test("is found on the Free plan, where two searches do not fit into a step", { tags: "slow" }, () => {
    const nodes = [prunedAt(40, "empty-result"), { latencyMs: 20 }];
    return survives({ ...UNDATED, nodes, variables: { CLOUDFLARE_PLAN: "free" } }, 3);
  });
});

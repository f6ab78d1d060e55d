import { describe, expect, test } from "vitest";
import { advance, untilByAlarm } from "../support/deployment.ts";
import { expectLive, expectSeen, isTransfer, NO_AUDIT, recorder, seenRows, sync } from "./logs-support.ts";
import { eventChain } from "./support.ts";

async function synced({ finality, ...options } = {}) {
  const chain = await eventChain({ history: { blocks: 400, transfers: 200 }, ...options });
  const worker = await chain.deploy(recorder(undefined, undefined, { finality }), NO_AUDIT);
  await sync(worker);
  return { chain, worker };
}

async function counted(worker, name) {
  const text = await (await worker.fetch("/metrics")).text();
  return Number(new RegExp(`^tidemark_${name}_total\\S* (\\d+)`, "m").exec(text)?.[1] ?? 0);
}

/** Waits for the source's own polls, with no cycle. */
const reaches = (worker, block) => untilByAlarm(async () => (await worker.health()).cursor >= block);

describe("reorgs", () => {
  test.each([
    ["of the same height", 1, [{ transfers: 3 }]],
    ["to a longer branch", 3, [{ blocks: 5, transfers: 9 }]],
    ["to a branch without logs", 3, [{ blocks: 4 }]],
    ["of blocks without logs", 1, [{ transfers: 2 }, {}]],
  ])("%s is undone without a rebuild", async (_, depth, branch) => {
    const { chain, worker } = await synced();
    for (const stretch of [{ transfers: 2 }, { transfers: 2 }, { transfers: 1 }, {}]) {
      await chain.mine(stretch);
      await sync(worker);
    }
    await chain.reorg(depth, ...branch);
    await sync(worker);
    await expectLive(worker, chain);
    await expectSeen(chain);
    expect([await counted(worker, "reorgs"), await counted(worker, "rebuilds")]).toEqual([1, 0]);
  });

  test.each([150, 400])("one of %i blocks, past the final one, is repaired from the stored logs", async (depth) => {
    const { chain, worker } = await synced();
    const fork = (await chain.head()) - depth;
    const missingLogs = (await chain.logs({ to: fork - 2 })).map(({ block }) => ({ block, fromReceipts: true }));
    await chain.node.set({ missingLogs });
    await worker.kill();
    await chain.reorg(depth, { blocks: depth + 1, transfers: 70 });
    await sync(worker);
    await expectLive(worker, chain);
    await expectSeen(chain);
  });

  test.each([
    ["with logs", 4, [{ blocks: 2, transfers: 3 }]],
    ["that replaces only blocks without logs", 2, [{ transfers: 3 }]],
    ["that forks before the final block", 150, [{ blocks: 140, transfers: 70 }]],
  ])("one to a shorter branch %s is undone at once", async (_, depth, branch) => {
    const { chain, worker } = await synced();
    for (const stretch of [{ transfers: 2 }, { transfers: 2 }, {}, {}]) {
      await chain.mine(stretch);
      await sync(worker);
    }
    await chain.reorg(depth, ...branch);
    await sync(worker);
    await expectSeen(chain);
    expect(await worker.health()).toMatchObject({ cursor: await chain.head(), missing: 0 });
  });

  test("a lagging node is no reorg", async () => {
    const { chain, worker } = await synced();
    const before = await seenRows();
    await chain.node.set({ lagBlocks: 5 });
    await sync(worker);
    expect(await seenRows()).toEqual(before);

    await chain.node.set({ lagBlocks: 0 });
    await chain.mine({ transfers: 1 });
    await sync(worker);
    await expectSeen(chain);
    expect(await counted(worker, "reorgs")).toBe(0);
  });

  test("an endpoint that has stopped gives way to one that has not", async () => {
    const { chain, worker } = await synced({ nodes: [{}, {}] });
    await chain.node.set({ lagBlocks: 40 });
    await chain.mine({ blocks: 30, transfers: 10 });
    await sync(worker);
    await expectLive(worker, chain);
    await expectSeen(chain);
  });

  test("logs that a node gives late are taken in, though no bloom told of them", async () => {
    const { chain, worker } = await synced({ nodes: [{ blooms: "zero" }] });
    await chain.node.set({ logLagBlocks: 2 });
    await reaches(worker, await chain.mine({ blocks: 4, transfers: 8 }));
    await chain.node.set({ logLagBlocks: 0 });
    await reaches(worker, await chain.mine({ transfers: 1 }));
    await expectSeen(chain);
  });
});

describe("finality", () => {
  test.each([
    ["finalized", 80],
    [12, 12],
    ["5m", 150],
  ])("%s waits, and is healthy meanwhile", async (finality, depth) => {
    const { chain, worker } = await synced({ finality });
    await chain.mine({ blocks: 10, transfers: 10 });
    await sync(worker);
    const { status, cursor, head } = await worker.health();
    expect([status, head]).toEqual([200, await chain.head()]);
    // The clock runs on while the test does, and blocks come of age.
    expect(head - cursor).toBeLessThanOrEqual(depth);
    expect(head - cursor).toBeGreaterThanOrEqual(typeof finality === "string" && depth === 150 ? depth - 15 : depth);
    await expectSeen(chain, isTransfer, { to: cursor });
  });
});

describe("following", () => {
  test("a new event is in its table after the next poll", async () => {
    const { chain, worker } = await synced();
    const head = await chain.mine({ transfers: 1 });
    await reaches(worker, head);
    expect(await expectSeen(chain)).toBe(201);
  });

  test.each([
    ["with logs in most", { blocks: 4, transfers: 3 }, 0.65],
    [
      "with only other contracts' logs",
      { blocks: 4, also: [{ token: "0x70c0000000000000000000000000000000000002", transfers: 4 }] },
      0.9,
    ],
    ["that are empty", { blocks: 4 }, 0.9],
  ])("blocks of 0.25 s %s do not cost a call each", { tags: "slow" }, async (_, live, most) => {
    const { chain, worker } = await synced({ blockMs: 250, live });
    await reaches(worker, (await chain.head()) + 30);
    await chain.resetCalls();
    const from = (await worker.health()).cursor;
    await reaches(worker, from + 120);
    const calls = await chain.calls();
    const { cursor } = await worker.health();
    expect(calls / (cursor - from)).toBeLessThan(most);
  });

  test("a node whose head stands still goes stale", async () => {
    const { worker } = await synced();
    await advance(120);
    await sync(worker);
    expect((await worker.health()).status).toBe(503);
  });
});

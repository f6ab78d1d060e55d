import { describe, expect, it } from "vitest";
import { nowSeconds } from "../../../src/core/time.ts";
import { advance, until } from "../support/deployment.ts";
import { START, sync } from "../support/stellar.ts";

import { start } from "./rig.ts";

const SPARSE = { history: 12_000, traffic: { perLedger: 0.002, accounts: 3 } };

describe("endpoints", () => {
  it.each([
    ["is down", { status: 503 }],
    ["has stalled", { stalledAt: START + 10 }],
    ["is frozen in the future", { stalledAt: START + 10, closeTimeAhead: 3_600 }],
    ["has dropped the history", { retention: 5 }],
    ["is on another network", { passphrase: "Another network" }],
  ])("passes over a node that %s", async (_, first) => {
    const { worker, expectAll } = await start({ options: { at: { first } }, nodes: ["first", "second"] });
    await worker.cycleUntilHealthy();
    await expectAll();
  });

  it("halts on the wrong network, having stored nothing", async () => {
    const { worker, stored } = await start({ options: { passphrase: "Another network" } });
    await sync(worker);
    expect(await worker.health()).toMatchObject({
      status: 503,
      state: "halted",
      reason: expect.stringContaining('serves "Another network"'),
    });
    expect(await stored()).toEqual([]);
  });

  it.each([
    { status: 200, error: { code: -32601, message: "method not found" } },
    { status: 200, error: { code: -32600, message: "unsupported" } },
    { status: 403 },
    { status: 404 },
  ])("reads through a gateway that refuses getNetwork with %j", async (blockedWith) => {
    const { worker, expectAll } = await start({ options: { blocked: ["getNetwork"], blockedWith } });
    await sync(worker);
    await expectAll();
  });

  it.each([
    ["events", 1, { pageLimit: 15 }],
    ["events", 2, { pageLimit: 15 }],
    ["ledgers", 3, { retention: 25, at: { lake: { dataLake: true, blocked: ["getEvents"] } } }],
  ])("stores nothing of damaged %s (seed %i)", { tags: "slow" }, async (_, seed, options) => {
    const { node, worker, stored } = await start({ spec: { seed, history: 40 }, options, archives: ["lake"] });
    await sync(worker);
    const sound = await stored();
    expect(sound.length).toBe((await node.act("books")).events);

    await worker.query("DELETE FROM soroban_events");
    await worker.query("DELETE FROM tidemark_progress");
    await node.set({ mutationRate: 0.25 });
    await worker.kill();
    await worker.cycleUntilHealthy();
    expect(await stored()).toEqual(sound);
    expect(Date.parse((await worker.health()).through) / 1000).toBeLessThan(nowSeconds() + 60);
  });

  it.each([
    ["events", { history: 40 }, { overloadedBeyond: { events: 150 } }],
    ["ledgers", SPARSE, { overloadedBeyond: { ledgers: 2_000 } }],
    ["ledgers, from inside one,", SPARSE, { overloadedBeyond: { ledgers: 2_000 }, pageLimit: 200 }],
  ])("asks for fewer %s of a node that runs out of time", { tags: "slow" }, async (_, spec, options) => {
    const { worker, expectAll } = await start({ spec, options });
    await worker.cron();
    await until(async () => (await worker.health()).state === "live", 40);
    await expectAll();
  });

  it("goes stale on a frozen node whose last close time is yet to come, and stays so when it comes", async () => {
    const { node, worker } = await start({ spec: { history: 10 } });
    await node.set({ stalledAt: START + 9, closeTimeAhead: 600 });
    for (const seconds of [0, 120, 470]) {
      await advance(seconds);
      await worker.kill();
      await sync(worker);
      const { status, through } = await worker.health();
      expect([seconds, status]).toEqual([seconds, 503]);
      expect(Date.parse(through)).toBeLessThanOrEqual(Date.now());
    }
  });

  it("tells a stalled node, a lagging one and a stopped indexer apart, and leaks no key", async () => {
    const { node, worker } = await start({ spec: { history: 10 } });
    await sync(worker);
    await node.set({ stalledAt: (await worker.health()).cursor });
    await advance(100);
    await sync(worker);
    expect(await worker.health()).toMatchObject({
      status: 503,
      state: "failing",
      reason: expect.stringMatching(/behind.*stalled at|lags at/),
    });

    await node.set({ stalledAt: START + 2 });
    await sync(worker);
    expect((await worker.health()).reason).toContain(`it lags at ledger ${START + 2}`);

    await node.set({ status: 502 });
    await sync(worker);
    expect(JSON.stringify(await worker.health())).not.toContain(node.url.slice(-32));
    expect(await (await worker.fetch("/metrics")).text()).toMatch(/rpc_errors_total\{.*endpoint="127\.0\.0\.1:\d+"/);

    await worker.post("/admin/pause");
    await advance(600);
    expect(await worker.health()).toMatchObject({ status: 503, state: "stopped" });
  });
});

import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import { clock } from "../support/clock.ts";
import { until } from "../support/deployment.ts";
import { CONTRACTS, everyItem, START, sync } from "../support/stellar.ts";

import { EVENTS, start } from "./rig.ts";

describe("reading", () => {
  it("serves any contracts' events by contract, topic and ledger", async () => {
    const { worker, expectAll } = await start();
    await sync(worker);
    await expectAll();
    const all = await everyItem(worker, `${EVENTS}?limit=1000`);
    const mints = all.filter(({ topics }) => topics[0] === "mint");
    expect(mints[0]).toMatchObject({ contract: CONTRACTS.nft, ledger: START, value: { token_id: 1 } });
    expect(await everyItem(worker, `${EVENTS}?topic0=mint&limit=7`)).toEqual(mints);
    expect(await everyItem(worker, `${EVENTS}?topic0=market&contract=${CONTRACTS.controller}`)).toEqual(
      all.filter(({ topics, contract }) => topics[0] === "market" && contract === CONTRACTS.controller),
    );
    expect(await everyItem(worker, `${EVENTS}?topic1=batch_update&fromLedger=1010&toLedger=1020`)).toEqual(
      all.filter(({ topics, ledger }) => topics[1] === "batch_update" && ledger >= 1010 && ledger <= 1020),
    );
  });

  it("bounds the rows that a search with two filters reads, and pages on to what it finds", async () => {
    const { node, worker } = await start({ spec: { history: 2, traffic: undefined } });
    const event = (contract) => ({ contract, topics: [{ symbol: "same" }], data: { string: "<b>caf\\xc3\\xa9</b>" } });
    await node.act("publish", [{ events: [...Array(4_500).fill(event(CONTRACTS.pool)), event(CONTRACTS.nft)] }]);
    await sync(worker);
    const path = `${EVENTS}?topic0=same&contract=${CONTRACTS.nft}`;
    expect(await worker.json(path)).toMatchObject({ items: [], next: expect.any(String) });
    expect(await everyItem(worker, path)).toMatchObject([{ value: "<b>café</b>" }]);
  });

  it("goes on through empty pages and the scan cap, and saves its cursor over them", async () => {
    const { node, worker, expectAll } = await start({
      spec: { history: 35_000, traffic: { perLedger: 0, accounts: 1 } },
    });
    await node.act("trade", 3);
    await sync(worker);
    await expectAll();
    expect((await worker.health()).cursor).toBeGreaterThan(START + 35_000 - 2);
  });

  it("never stores part of a ledger, though every page ends inside a transaction", async () => {
    const { node, worker, stored, expectAll } = await start({ spec: { history: 8 }, options: { pageLimit: 2 } });
    const counts = () => worker.query("SELECT ledger, count(*) AS events FROM soroban_events GROUP BY ledger");
    const seen = [];
    worker.d1.after = async (sql) => sql.includes('INSERT INTO "soroban_events"') && seen.push(await counts());
    await sync(worker);
    await expectAll();
    const whole = await counts();
    expect(seen.length).toBeGreaterThan(3);
    for (const moment of seen) expect(moment).toEqual(whole.slice(0, moment.length));
    // No event is fetched twice, but for the audit's.
    expect((await node.stats()).calls.getEvents).toBeLessThan((await stored()).length + 10);
  });

  it("does not take a page that a provider cut short in silence for the end", async () => {
    const { worker, expectAll } = await start({ options: { silentPageLimit: 50 } });
    await sync(worker);
    await expectAll();
  });

  it("shows a new ledger by its own alarm", async () => {
    const { node, worker } = await start({ spec: { history: 3 } });
    await sync(worker);
    const ledger = await node.act("trade", 3);
    await until(async () => (await worker.json(`${EVENTS}?fromLedger=${ledger}`)).items.length > 0);
  });

  it("polls within a quarter of the Free plan's 100,000 writes to its object", async () => {
    const { worker } = await start({ spec: { history: 3 } });
    await worker.redeploy(worker.config, { CLOUDFLARE_PLAN: "free" });
    await sync(worker);
    const pause = await until(() =>
      runInDurableObject(env.SOURCES.getByName("stellar"), async (_, { storage }) => {
        const alarmMs = await storage.getAlarm();
        return alarmMs && (alarmMs + clock.offsetMs) / 1000 - storage.kv.get("activity").lastStepAt;
      }),
    );
    // A poll sets an alarm and notes its step.
    expect(pause).toBeGreaterThan((2 * 86_400) / 25_000);
  });
});

describe("history beyond retention", () => {
  const options = {
    retention: 10,
    at: { long: { retention: 1_000 }, lake: { dataLake: true, blocked: ["getEvents"] } },
  };

  it("halts without an archive, naming the missing range and the choices", async () => {
    const { worker } = await start({ options });
    await sync(worker);
    const { status, state, reason, missing } = await worker.health();
    expect({ status, state }).toEqual({ status: 503, state: "halted" });
    expect(reason).toMatch(/Ledgers 1000 to 10[23]\d are older.*STELLAR_ARCHIVE_RPC_URLS.*tidemark bootstrap/);
    expect(missing).toBeGreaterThanOrEqual(40);
  });

  it("names only the ledgers that no archive has", async () => {
    const lake = { retention: 30, blocked: ["getEvents"] };
    const { worker } = await start({ options: { retention: 10, at: { lake } }, archives: ["lake"] });
    await sync(worker);
    expect((await worker.health()).reason).toMatch(/Ledgers 1000 to 10[01]\d are older/);
  });

  it("comes from an archive's events if they reach, and else from its ledgers, as the very same rows", async () => {
    const { node, worker, stored, expectAll } = await start({ spec: { history: 60 }, options, archives: ["long"] });
    await sync(worker);
    await expectAll();
    expect((await node.stats()).calls.getLedgers).toBeUndefined();
    const fromEvents = await stored();

    await worker.query("DELETE FROM soroban_events");
    await worker.redeploy(worker.config, { STELLAR_ARCHIVE_RPC_URLS: `${node.url}/lake` });
    await worker.command({ name: "reread" });
    expect((await node.stats()).calls.getLedgers).toBeGreaterThan(5);
    expect(await stored()).toEqual(fromEvents);
  });

  it("loses nothing when the window begins just after its cursor", async () => {
    const { node, worker, expectAll } = await start({ spec: { history: 5 } });
    await sync(worker);
    await worker.post("/admin/pause");
    const { cursor } = await worker.health();
    const latest = await node.act("trade", 5);
    await node.set({ stalledAt: latest, retention: latest - cursor });
    await sync(worker);
    await expectAll();
  });

  it("is given up only by a command, and stays in coverage", async () => {
    const { worker } = await start({ options });
    await sync(worker);
    await expect(worker.command({ name: "accept", range: [START + 5, START + 36], reason: "gone" })).rejects.toThrow(
      "next ledger to read is 1000",
    );
    await worker.command({ name: "accept", range: [START, START + 36], reason: "gone" });
    expect((await worker.health()).status).toBe(200);
    expect((await worker.json("/v1/coverage")).sources[0].lost).toEqual([{ from: START, to: START + 35, count: 36 }]);
    expect((await worker.json(EVENTS)).freshness.complete).toBe(false);
    expect((await worker.json(`${EVENTS}?fromLedger=${START + 36}`)).freshness.complete).toBe(true);
  });
});

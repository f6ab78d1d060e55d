import { env } from "cloudflare:workers";
import { countBy } from "es-toolkit";
import { describe, expect, it } from "vitest";
import { soroban } from "../../../src/chains/soroban/index.ts";
import { defineConfig } from "../../../src/config.ts";
import { untilByAlarm } from "../support/deployment.ts";
import { CONTRACTS, deployLending, everyItem, expectBooks, lendingConfig, START, sync } from "../support/stellar.ts";
import { ALL, configFor, EVENTS, start } from "./rig.ts";

const { pool, nft, controller } = CONTRACTS;
const SHORT = { history: 20 };
const NO_AUDIT = { AUDIT_POINTS: "0" };

const served = (worker, query = "") => everyItem(worker, `${EVENTS}?limit=1000${query}`);
const perContract = (events) => countBy(events, ({ contract }) => contract);

async function edit({ node, worker }, config) {
  await worker.redeploy(config, NO_AUDIT);
  await node.resetStats();
  await sync(worker);
  return (await node.stats()).eventsSent;
}

/** As cron has it run between two cycles. */
async function nextStep() {
  const object = env.SOURCES.getByName("stellar");
  const steps = async () => (await object.activity()).counters['["steps",{}]'].value;
  const before = await steps();
  await object.wake("stellar");
  await untilByAlarm(async () => (await steps()) > before);
}

describe("an edit of the config", () => {
  it("that adds a contract reads only that contract, and serves all events in the chain's order", async () => {
    const rig = await start({ spec: SHORT, contracts: [pool] });
    const { worker } = rig;
    await sync(worker);
    await worker.redeploy(configFor(ALL));
    expect((await worker.health()).status).toBe(503);
    expect((await worker.json(`${EVENTS}?contract=${pool}`)).freshness.complete).toBe(true);
    expect((await worker.json(`${EVENTS}?contract=${nft}`)).freshness.complete).toBe(false);

    const sent = await edit(rig, configFor(ALL));
    await rig.expectAll();
    const events = await served(worker);
    expect(sent).toEqual(perContract(events.filter(({ contract }) => contract !== pool)));
    expect(events.map(({ id }) => id)).toEqual(events.map(({ id }) => id).toSorted());
  });

  it("that lowers startLedger reads only the ledgers before the old start", async () => {
    const rig = await start({ spec: SHORT });
    await edit(rig, configFor(ALL, START + 10));
    const sent = await edit(rig, configFor(ALL));
    await rig.expectAll();
    const older = await served(rig.worker, `&toLedger=${START + 9}`);
    expect(sent).toEqual(perContract(older));
  });

  it.each([
    ["adds a contract", configFor(ALL, START + 5)],
    ["lowers startLedger", configFor([pool], START)],
    ["replaces the contract", configFor([nft], START + 5)],
  ])("that %s beyond the nodes' history loses nothing, and can be undone", async (_, edited) => {
    const rig = await start({ spec: SHORT });
    const { node, worker } = rig;
    const original = configFor([pool], START + 5);
    await edit(rig, original);
    const before = await served(worker);
    await node.set({ retention: 8 });

    await edit(rig, edited);
    expect(await worker.health()).toMatchObject({ status: 503, reason: expect.stringContaining("are older than") });
    expect(await edit(rig, original)).toEqual({});
    expect(await worker.health()).toMatchObject({ status: 200 });
    expect(await served(worker)).toEqual(before);
    expect((await worker.json(EVENTS)).freshness.complete).toBe(true);
  });

  it("that adds a contract with no history left goes on following the others", async () => {
    const rig = await start({ spec: SHORT, contracts: [pool] });
    await sync(rig.worker);
    await rig.node.set({ retention: 8 });
    await edit(rig, configFor(ALL));
    const ledger = await rig.node.act("trade", 5);
    await sync(rig.worker);
    expect(await served(rig.worker, `&contract=${pool}&fromLedger=${ledger}`)).not.toEqual([]);
  });

  it("that removes a contract keeps its events unserved, and adding it back reads only what it missed", async () => {
    const rig = await start({ spec: SHORT });
    const { node, worker, stored } = rig;
    await sync(worker);
    const before = await stored();
    await edit(rig, configFor([pool]));
    await worker.command({ name: "audit", range: [START, START + 20] });
    await worker.command({ name: "reread" });
    expect(await worker.health()).toMatchObject({ status: 200 });
    expect(await stored()).toEqual(before);
    expect(Object.keys(perContract(await served(worker)))).toEqual([pool]);
    expect((await worker.json(`${EVENTS}?contract=${nft}`)).error.message).toMatch(/^contract: .*follows/);

    const ledger = await node.act("trade", 10);
    await sync(worker);
    await node.set({ retention: 8 });
    const sent = await edit(rig, configFor(ALL));
    await rig.expectAll();
    const missed = await served(worker, `&fromLedger=${ledger}`);
    expect(sent).toEqual(perContract(missed.filter(({ contract }) => contract !== pool)));
  });

  it("that raises startLedger gives up nothing, and reads an added contract only from there", async () => {
    const rig = await start({ spec: SHORT, contracts: [pool] });
    await sync(rig.worker);
    const before = await served(rig.worker);
    await edit(rig, configFor(ALL, START + 10));
    expect(await served(rig.worker, `&contract=${pool}`)).toEqual(before);
    expect((await served(rig.worker, `&contract=${controller}`))[0].ledger).toBeGreaterThanOrEqual(START + 10);
    expect(await rig.worker.health()).toMatchObject({ status: 200 });
  });

  it("that adds a contract from a later start neither audits nor rereads it before that start", async () => {
    const rig = await start({ spec: SHORT, contracts: [pool] });
    const { worker, stored } = rig;
    await sync(worker);
    await edit(rig, configFor(ALL, START + 10));
    const before = await stored();
    await worker.command({ name: "audit", range: [START, START + 20] });
    expect(await worker.health()).toMatchObject({ status: 200 });
    await worker.command({ name: "reread", range: [START, START + 3] });
    expect(await stored()).toEqual(before);
  });

  it("that is undone leaves a mismatch standing", async () => {
    const rig = await start({ spec: SHORT, contracts: [pool] });
    const { node, worker } = rig;
    await sync(worker);
    await worker.query(`UPDATE soroban_events SET tx_hash = 'edited' WHERE ledger < ${START + 5}`);
    await worker.command({ name: "audit", range: [START, START + 5] });
    await node.set({ retention: 8 });
    await worker.redeploy(configFor(ALL));
    await sync(worker);
    await sync(worker);

    await worker.redeploy(configFor([pool]));
    expect(await worker.health()).toMatchObject({ status: 503, state: "mismatch" });
  });

  it("that is undone takes its complaint with it, without waiting for a cycle", async () => {
    const rig = await start({ spec: SHORT, contracts: [pool] });
    const { node, worker } = rig;
    await sync(worker);
    await node.set({ retention: 8 });
    await edit(rig, configFor(ALL));
    await worker.redeploy(configFor([pool]));
    await nextStep();
    expect(await worker.health()).toMatchObject({ status: 200, state: "live", reason: null });
  });

  it("that follows a bootstrap has the history that it adds read", async () => {
    const rig = await start({ spec: SHORT, contracts: [pool] });
    const { node, worker } = rig;
    await sync(worker);
    await node.set({ retention: 8 });
    await edit(rig, configFor([pool, nft]));
    await worker.command({ name: "bootstrap", reason: "gone" });
    await node.set({ retention: 1_000 });
    await edit(rig, configFor(ALL));
    expect(await worker.health()).toMatchObject({ status: 200 });
  });

  it("that lowers a lending source's startLedger makes its tables whole", async () => {
    const rig = await deployLending({ spec: SHORT, config: { startLedger: START + 10 } });
    await sync(rig.worker);
    await edit(rig, lendingConfig());
    await expectBooks(rig.worker, rig.node);
    expect(await rig.worker.health()).toMatchObject({ status: 200 });
  });

  it("that sets startLedger far past the head fails health and says so", async () => {
    const rig = await start({ spec: SHORT });
    await edit(rig, configFor(ALL, START * 10));
    expect(await rig.worker.health()).toMatchObject({
      status: 503,
      reason: expect.stringMatching(/startLedger is 10000.* at ledger 10\d\d/),
    });
    await edit(rig, configFor(ALL));
    await rig.expectAll();
  });

  it("that sets startLedger a little past the head stays healthy, and begins there", async () => {
    const rig = await start({ spec: SHORT });
    await edit(rig, configFor(ALL, START + 40));
    expect(await rig.worker.health()).toMatchObject({ status: 200, cursor: null });
    await rig.node.act("trade", Array(25).fill(2));
    await rig.worker.cycleUntilHealthy();
    await sync(rig.worker);
    expect((await served(rig.worker))[0].ledger).toBe(START + 40);
  });
});

describe("dropping a contract", () => {
  it("deletes its events and its coverage, once the config no longer follows it", async () => {
    const rig = await start({ spec: SHORT });
    const { worker, stored } = rig;
    await sync(worker);
    const before = await stored();
    await expect(worker.command({ name: "drop", filters: [nft] })).rejects.toThrow("still follows");

    await edit(rig, configFor([pool, controller]));
    await expect(worker.command({ name: "drop", filters: ["CTYPO"] })).rejects.toThrow(`can be dropped: ${nft}`);
    await worker.command({ name: "drop", filters: [nft] });
    expect(await stored()).toEqual(before.filter(({ contract }) => contract !== nft));
    expect(await edit(rig, configFor(ALL))).toEqual({ [nft]: perContract(before)[nft] });
    await rig.expectAll();
  });

  it("leaves another source's events of it alone", async () => {
    const { worker, stored } = await start({ spec: SHORT });
    const both = (contracts) =>
      defineConfig({
        sources: [
          soroban({ network: "testnet", startLedger: START, contracts }),
          soroban({ id: "other", network: "testnet", startLedger: START, contracts: [nft] }),
        ],
      });
    await worker.redeploy(both(ALL));
    await sync(worker);
    const before = perContract(await stored())[nft];
    await worker.redeploy(both([pool]));
    await worker.command({ name: "drop", filters: [nft] });
    expect(perContract(await stored())[nft]).toBe(before / 2);
    expect(await everyItem(worker, "/v1/soroban/other/events")).toHaveLength(before / 2);
  });
});

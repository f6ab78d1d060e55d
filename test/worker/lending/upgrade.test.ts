// States of version 1 that the recordings in `../stored` do not pass through.
import { describe, expect, it } from "vitest";
import { CONTRACTS, deployLending, everyItem, expectBooks, expectState, START, sync } from "../support/stellar.ts";
import { ALL, configFor, EVENTS, start } from "./rig.ts";

const { pool, nft, controller } = CONTRACTS;
const SHORT = { history: 20 };

/** Leaves the rows, and replaces the state by that of a synced source of version 1, with these fields changed. */
async function downgrade(worker, fields) {
  await worker.post("/admin/pause");
  const [{ state }] = await worker.query("SELECT state FROM tidemark_progress");
  const { cursor, through, head, confirmedAt } = JSON.parse(state);
  const old = {
    start: START,
    cursor,
    through,
    head,
    confirmedAt,
    chasing: null,
    lost: [],
    audit: null,
    contracts: ALL,
    rereads: [],
    holes: [],
    bootstrap: null,
    chores: [],
    audits: [],
    rebuilding: false,
    fault: null,
    notice: null,
    epoch: "",
    rewoundFrom: 0,
    snapshots: 0,
    ...fields(cursor),
  };
  await worker.query("UPDATE tidemark_progress SET state = ?, state_version = 1", JSON.stringify(old));
  await worker.kill();
}

describe("a source of version 1", () => {
  it("whose cursor an edit had reset keeps its events, and serves none of a replaced contract", async () => {
    const { node, worker, stored } = await start({ spec: SHORT, contracts: [pool, nft] });
    await sync(worker);
    const before = await stored();
    const contracts = [pool, controller];
    await downgrade(worker, (cursor) => ({ contracts, cursor: START - 1, rewoundFrom: cursor, confirmedAt: null }));
    await node.set({ retention: 3 });
    await worker.redeploy(configFor(contracts));
    await sync(worker);
    expect((await worker.health()).status).toBe(503);
    expect((await stored()).map(({ id }) => id)).toEqual(expect.arrayContaining(before.map(({ id }) => id)));

    await node.set({ retention: null });
    await worker.cycleUntilHealthy();
    await worker.command({ name: "audit", range: [START, START + 20] });
    expect((await worker.health()).status).toBe(200);
    expect(await stored()).toHaveLength((await node.act("books")).events);
    const served = await everyItem(worker, `${EVENTS}?limit=1000`);
    expect(new Set(served.map(({ contract }) => contract))).toEqual(new Set(contracts));
  });

  it("that was deleting a contract's events reads them all again if the contract comes back", async () => {
    const { worker, expectAll } = await start({ spec: SHORT });
    await sync(worker);
    await worker.query(`DELETE FROM soroban_events WHERE contract = ? AND ledger < ${START + 5}`, nft);
    await downgrade(worker, () => ({ contracts: [pool, controller], chores: [{ name: "purge", contracts: [nft] }] }));
    await sync(worker);
    await expectAll();
  });

  it("that had forgotten mismatches past the 40th finds them again", async () => {
    const { worker } = await start({ spec: { history: 50, traffic: { perLedger: 2, accounts: 5 } } });
    await sync(worker);
    await worker.query(`UPDATE soroban_events SET tx_hash = 'edited' WHERE ledger = ${START + 45}`);
    const mismatches = Array.from({ length: 40 }, (_, index) => `ledger ${START + index}: its stored events differ`);
    await downgrade(worker, () => ({ audit: { at: 1, checked: 50, unchecked: [], mismatches } }));
    expect((await worker.health()).status).toBe(503);
    await sync(worker);
    expect(await worker.health()).toMatchObject({
      status: 503,
      reason: expect.stringContaining(`ledger ${START + 45}`),
    });
  });

  it("that was filling a hole projects it", async () => {
    const { node, worker } = await deployLending({ spec: SHORT });
    await sync(worker);
    await worker.query(`DELETE FROM soroban_events WHERE ledger < ${START + 5}`);
    await worker.query("DELETE FROM lending_accounts");
    const holes = [[START, START + 5]];
    await downgrade(worker, () => ({ holes, rereads: holes }));
    expect((await worker.health()).status).toBe(503);
    await worker.cycleUntilHealthy();
    await expectBooks(worker, node);
  });

  it.each([
    ["accounts", () => ({ next: 3, lastFound: 2, again: [1] })],
    ["markets", (markets) => ({ markets })],
  ])("that was bootstrapping %s goes on from there", async (_, carry) => {
    const { node, worker } = await deployLending({ spec: { history: 5 }, config: { bootstrapIdGap: 5 } });
    await sync(worker);
    const markets = (await worker.query("SELECT id FROM lending_markets")).map(({ id }) => id);
    await worker.query("UPDATE lending_markets SET state = json_set(state, '$.cash', '1')");
    await downgrade(worker, () => ({ bootstrap: { reason: "no archive", carry: carry(markets) } }));
    expect((await worker.fetch("/v1/lending/markets")).status).toBe(503);
    await worker.cycleUntilHealthy();
    await expectState(worker, node);
  });
});

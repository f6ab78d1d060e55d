import { describe, expect, it } from "vitest";
import { deployLending, START, sync } from "../support/stellar.ts";
import { start } from "./rig.ts";

describe("more mismatches than an audit lists", () => {
  it("fail health until the last of 100 ledgers has been repaired", async () => {
    const { worker, expectAll } = await start({ spec: { history: 110, traffic: { perLedger: 2, accounts: 5 } } });
    await sync(worker);
    await worker.query(`UPDATE soroban_events SET tx_hash = 'edited' WHERE ledger < ${START + 100}`);
    await worker.command({ name: "audit", range: [START, START + 110] });

    for (const repaired of [40, 99]) {
      await worker.command({ name: "reread", range: [START, START + repaired] });
      await worker.command({ name: "audit", range: [START, START + repaired] });
      expect(await worker.health()).toMatchObject({ status: 503, state: "mismatch" });
    }
    await worker.command({ name: "reread", range: [START + 99, START + 100] });
    await worker.command({ name: "audit", range: [START + 99, START + 100] });
    await expectAll();
  });

  it("fail health until the last of 60 accounts has been repaired", async () => {
    const { worker } = await deployLending({ spec: { history: 12, traffic: { perLedger: 15, accounts: 80 } } });
    await sync(worker);
    const wrong = await worker.query("SELECT id FROM lending_accounts WHERE NOT closed ORDER BY id LIMIT 60");
    expect(wrong).toHaveLength(60);
    await worker.query("UPDATE lending_accounts SET owner = '?' || owner WHERE NOT closed AND id <= ?", wrong[59].id);
    await worker.command({ name: "audit", sample: 1_000 });

    const repair = (last) => worker.query("UPDATE lending_accounts SET owner = ltrim(owner, '?') WHERE id <= ?", last);
    await repair(wrong[58].id);
    await worker.command({ name: "audit", sample: 1 });
    expect(await worker.health()).toMatchObject({
      status: 503,
      reason: expect.stringContaining(`account ${wrong[59].id} owner`),
    });
    await repair(wrong[59].id);
    await worker.command({ name: "audit", sample: 1 });
    expect(await worker.health()).toMatchObject({ status: 200 });
  });
});

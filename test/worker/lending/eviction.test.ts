import { describe, expect, it } from "vitest";
import { advance, until } from "../support/deployment.ts";
import { deployLending, everyItem, sync } from "../support/stellar.ts";

const CANDIDATES = "/v1/lending/candidates";

/** Has a new object take the next poll, as on the Free plan, and gives the rows that it read. */
async function coldPoll({ node, worker }, transactions) {
  await worker.kill();
  await advance(10);
  const ledger = await node.act("trade", transactions);
  await node.resetStats();
  worker.d1.reset();
  await worker.cron();
  await until(async () => (await worker.query("SELECT 1 FROM lending_watch WHERE ranked_ledger >= ?", ledger)).length);
  return worker.d1.rowsRead;
}

async function expectRanked({ node, worker }) {
  const items = await everyItem(worker, `${CANDIDATES}?limit=1000`);
  const borrowers = (await node.act("books")).accounts.filter(({ health }) => health);
  expect(items.map(({ id }) => Number(id)).sort((a, b) => a - b)).toEqual(borrowers.map(({ id }) => id));
}

describe("an object that has lost its memory", () => {
  it("ranks 700 accounts without reading them, and asks for no symbol again", { tags: "slow" }, async () => {
    const rig = await deployLending({
      spec: { history: 30, traffic: { perLedger: 40, accounts: 700, swingLedgers: 2_000 } },
      variables: () => ({ AUDIT_POINTS: "0", CLOUDFLARE_PLAN: "paid" }),
    });
    await rig.worker.cron();
    await rig.worker.cycleUntilHealthy();
    for (const transactions of [3, 0, 3]) {
      // A day has 8,640 polls, and the Free plan 5 million reads.
      expect(await coldPoll(rig, transactions)).toBeLessThan(200);
      expect((await rig.node.stats()).views.symbol).toBeUndefined();
    }
    await expectRanked(rig);
  });

  it("ranks the accounts of a database that was restored meanwhile", async () => {
    const rig = await deployLending({ spec: { history: 5 } });
    const { node, worker } = rig;
    await sync(worker);
    const restore = await worker.backUp();
    await node.act("trade", 60);
    await sync(worker);
    await worker.kill();
    await restore();
    await node.act("trade", 30);
    await sync(worker);
    await expectRanked(rig);
  });
});

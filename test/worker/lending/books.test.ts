import { describe, expect, it } from "vitest";
import { sorobanEvents } from "../../../src/chains/soroban/schema.ts";
import * as projected from "../../../src/presets/lending/schema.ts";
import { sequence } from "../../../src/sim/random.ts";
import { unwrittenColumns } from "../support/columns.ts";
import { until } from "../support/deployment.ts";
import { auditOf, BUSY, deployLending, expectBooks, sync } from "../support/stellar.ts";

describe("random histories", () => {
  it.each([1, 2, 3])(
    "seed %i, cut at random page boundaries and restarts, ends equal to the books",
    { tags: "slow" },
    async (seed) => {
      const random = sequence(seed);
      const upTo = (most) => 1 + Math.floor(random() * most);
      const { node, worker } = await deployLending({ spec: { ...BUSY, seed }, options: { pageLimit: upTo(200) } });
      for (let restarts = 0; restarts < 6; restarts++) {
        await node.set({ pageLimit: upTo(200), scanCap: 1 + upTo(40), failureRate: 0.05 });
        let commits = upTo(4);
        worker.d1.after = (sql) =>
          sql.includes('into "tidemark_progress"') && --commits <= 0 ? new Promise(() => {}) : undefined;
        await node.act("trade", upTo(30));
        await until(() => worker.cron().then(() => commits <= 0));
        // First, or an alarm could start the next instance and have it hang too.
        worker.d1.after = null;
        await worker.kill();
      }
      await node.set({ failureRate: null, pageLimit: 500, scanCap: null });
      await worker.cycleUntilHealthy();

      const books = await expectBooks(worker, node);
      expect(books.liquidations.length).toBeGreaterThan(3);
      expect(await auditOf(worker)).toMatchObject({ mismatches: [], unchecked: [] });
    },
  );

  it("writes every column of every table", async () => {
    const { worker } = await deployLending({ spec: BUSY });
    await sync(worker);
    expect(await unwrittenColumns(worker, { ...projected, sorobanEvents })).toEqual([]);
  });

  it("keeps within the Free plan's limits", { tags: "slow" }, async () => {
    const { node, worker } = await deployLending({
      options: { pageLimit: 40, marketsPerView: 1 },
      config: { bootstrapIdGap: 30 },
      variables: () => ({ CLOUDFLARE_PLAN: "free" }),
    });
    await worker.cycleUntilHealthy();
    await worker.command({ name: "reread" });
    await worker.command({ name: "bootstrap", reason: "to see that it fits" });
    await expectBooks(worker, node);
    expect(await auditOf(worker)).toMatchObject({ mismatches: [], unchecked: [] });
  });
});

// Part of dune.test.ts, which imports it: a test file of its own would start another workerd.
import { describe, expect, test } from "vitest";
import { advance, until } from "../support/deployment.ts";
import { DUNE_KEY } from "../support/dune.ts";
import { HOUR } from "../support/evm.ts";
import { cycle, drained, lastHoursRange, setUp } from "./dune-rig.ts";

describe("when Dune fails", () => {
  test("inserts without a verdict are repeated, and the catalogue is not doubled", async () => {
    const insertFaults = ["stored-then-504", null, "stored-then-drop", null, 429];
    const { worker, dune, expectLevel } = await setUp({ dune: { insertFaults } });
    expect(await cycle(worker, { batchSize: 30 })).toMatchObject({ ok: true, report: { rows: 60, batches: 2 } });
    expect(await dune.rows("tidemark_series")).toHaveLength(3);
    expect(await dune.rows()).toHaveLength(90);
    await expectLevel();
  });

  test.each([
    [402, /HTTP 402.*credits/],
    [400, /HTTP 400/],
    ["short-count", /confirmed 29 of the 30 rows/],
  ])("%s fails the step at once, and the next cycle sends only the rest", async (fault, error) => {
    const { worker, expectLevel } = await setUp({ dune: { insertFaults: [null, null, fault] } });
    expect(await cycle(worker, { batchSize: 30 })).toMatchObject({ error: expect.stringMatching(error) });
    expect(await cycle(worker)).toMatchObject({ ok: true, report: { rows: 30 } });
    await expectLevel();
  });

  test("an outage is given up on after four retries", async () => {
    const { worker, dune } = await setUp({ dune: { down: 503 } });
    const ended = cycle(worker);
    await until(async () => {
      await advance(10);
      await worker.post("/admin/run", { steps: [] });
      return (await worker.schedulerState()).finished > 0;
    });
    expect((await ended).error).toMatch(/Could not create dune.team.tidemark_observations: HTTP 503/);
    // Each try asks for the list, and then for the table.
    expect((await dune.stats()).requests).toBe(2 * 5);
  });

  test("a throttled export leaves the rest to the next cycle after twenty minutes", async () => {
    const { worker, dune, expectLevel } = await setUp({ dune: { insertFaults: [null, null, 429, null, 429] } });
    const ended = cycle(worker, { batchSize: 15 });
    await until(async () => (await dune.rows())?.length);
    await advance(20 * 60);
    expect((await ended).error).toMatch(/still being filled/);
    expect((await cycle(worker)).ok).toBe(true);
    await expectLevel();
  });

  test("a table whose creation got no reply is known as our own", async () => {
    const { worker, dune } = await setUp({ dune: { dropsCreate: true } });
    expect((await cycle(worker)).ok).toBe(true);
    expect(await dune.rows()).toHaveLength(60);
  });

  test("a 404 for a table that is still there doubles no row", async () => {
    const { worker, dune } = await drained();
    await dune.set({ insertFaults: [404] });
    await advance(HOUR);
    expect((await cycle(worker)).ok).toBe(true);
    expect(await dune.rows()).toHaveLength(63);
  });

  test("a wrong key is named and not shown", async () => {
    const { worker } = await setUp({ variables: { DUNE_API_KEY: `not-${DUNE_KEY}` } });
    const { error } = await cycle(worker);
    expect(error).toMatch(/HTTP 401.*Check DUNE_API_KEY/);
    expect(error).not.toContain(DUNE_KEY);
  });

  test.each([{}, { listing: "short-names" }, { unreliable: true }])(
    "deleted tables are refilled, though nothing is new: %j",
    async (options) => {
      const { worker, dune, expectLevel } = await drained({ dune: options });
      await dune.act("delete", "tidemark_observations");
      await dune.act("delete", "tidemark_series");
      expect((await cycle(worker)).report).toEqual({ rows: 60, batches: 1, catalogues: 1 });
      await expectLevel();
    },
  );

  test.each(["absent", "dropped"])("with the list %s, the next insert finds the deletion", async (listing) => {
    const { worker, dune, expectLevel } = await drained({ dune: { listing } });
    await dune.act("delete", "tidemark_observations");
    await advance(HOUR);
    expect((await cycle(worker)).report.rows).toBe(63);
    await expectLevel();
  });

  test.each([200, 409])(
    "a list that lags causes no refill, if Dune says %i of a table that exists",
    async (existing) => {
      const { worker, dune } = await drained({ dune: { listing: "lagging", existing } });
      expect((await cycle(worker)).ok).toBe(true);
      expect((await dune.stats()).writes).toEqual([]);
    },
  );
});

describe("when our side fails", () => {
  test("a log trimmed while Dune is down loses nothing, and repeats nothing", async () => {
    const { worker, dune, expectLevel } = await drained();
    await dune.set({ down: 402 });
    await advance(2 * HOUR);
    expect((await cycle(worker)).ok).toBe(false);
    await worker.query("DELETE FROM tidemark_commits WHERE key < (SELECT max(key) FROM tidemark_commits)");
    await dune.set({ down: null });
    expect((await cycle(worker)).report.rows).toBe(6);
    await expectLevel();
  });

  test("a log trimmed past the cursor has everything sent again", async () => {
    const { worker, node, expectLevel } = await drained({ nodes: [{ lying: true }] });
    await node.set({ lying: null });
    await worker.command({ name: "reread", range: lastHoursRange(5) });
    await advance(HOUR);
    await worker.cycle({ steps: ["index"] });
    await worker.query("DELETE FROM tidemark_commits WHERE key < (SELECT max(key) FROM tidemark_commits)");
    expect((await cycle(worker)).report.rows).toBe(63);
    await expectLevel();
  });

  test("after a restore, only what is read again is sent again", async () => {
    const { worker, node, expectLevel } = await drained();
    const restore = await worker.backUp();
    await node.set({ lying: true });
    await advance(2 * HOUR);
    await cycle(worker);
    await restore();
    await node.set({ lying: null });
    expect((await cycle(worker)).report.rows).toBe(6);
    await expectLevel();
  });

  test("a restore to before a clear does not leave the table half full", async () => {
    const { worker, dune, expectLevel } = await drained();
    const restore = await worker.backUp();
    await dune.set({ insertFaults: [null, 402] });
    await cycle(worker, { full: true, batchSize: 30, catalogue: false });
    await restore();
    await cycle(worker);
    await expectLevel();
  });

  test("a crash between Dune's confirmation and our note of it only repeats rows", async () => {
    const { worker, dune, expectLevel } = await setUp();
    worker.store.before = async ({ tables }) => {
      if (tables.includes("tidemark_dune_exports") && (await dune.rows())?.length)
        throw new Error("Network connection lost");
    };
    expect((await cycle(worker, { batchSize: 30 })).ok).toBe(false);
    worker.store.before = null;
    await worker.kill();
    await cycle(worker);
    expect(await dune.rows()).toHaveLength(90);
    await expectLevel();
  });

  test("on the Free plan no alarm makes over 50 requests or queries", async () => {
    const { worker, dune, expectLevel } = await setUp({ hours: 60, variables: { CLOUDFLARE_PLAN: "free" } });
    await worker.cycleUntilHealthy();
    const alarms = [];
    const mark = async () => alarms.push([worker.d1.queries, (await dune.stats()).requests]);
    // Each alarm begins by reading the ledger.
    worker.d1.before = (sql) => sql.includes('from "tidemark_dune_exports"') && mark();
    const { report } = await cycle(worker, { steps: ["export-dune"], full: true, batchSize: 3 });
    await mark();
    expect(report.batches).toBe(60);
    const spent = alarms.slice(1).flatMap((counts, index) => counts.map((count, kind) => count - alarms[index][kind]));
    expect(alarms.length).toBeGreaterThan(3);
    expect(Math.max(...spent)).toBeLessThanOrEqual(50);
    await expectLevel();
  });
});

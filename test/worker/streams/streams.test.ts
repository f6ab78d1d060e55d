import { getTableName } from "drizzle-orm";
import { describe, expect, it } from "vitest";
import { openDatabase } from "../../../src/store/database.ts";
import { StoreError } from "../../../src/store/errors.ts";
import { loadProgress } from "../../../src/store/progress.ts";
import { testStore } from "../support/database.ts";
import { advance, until, untilByAlarm } from "../support/deployment.ts";

/**
 * The cases that every stream source must pass. Each `*.subject.ts` exports `source` (its id), `eventTable` (which each
 * page writes to), `rowTable` (if that has no row for each event, one that has) and
 * `start(variables)`, which deploys on a new upstream and gives:
 *
 * - `worker`, and upstream's `node`
 * - `produce(amount)`: upstream gains "little", or "pages" that take three commits or more
 * - `expectMirrored()`: the tables equal upstream's own books
 * - `repeatDeliveries()`: from now on upstream also sends what it has sent before
 * - `openGap()`: upstream moves on, and no longer has what follows our cursor
 * - `stall(stalled)`: upstream stops, or resumes, being live
 */
const subjects = Object.values(import.meta.glob("./*.subject.ts", { eager: true }));

const isStaged = ({ writes }) =>
  writes.some(({ type, staged }) => staged || ["stage", "unstage", "swap"].includes(type));

const connectionLost = () => Promise.reject(new StoreError("transient", "Network connection lost."));

async function storedOf(source) {
  const db = openDatabase(testStore());
  const { state, number } = await loadProgress(db, source);
  return { db, state, number };
}

describe.each(subjects.map((subject) => [subject.source, subject]))(
  "%s",
  (source, { start, eventTable, rowTable = eventTable }) => {
    const sync = (worker) => worker.cycle({ steps: ["index"], sources: [source] });
    const isPage = (commit) => commit.source && commit.tables.includes(eventTable);

    async function synced(variables) {
      const subject = await start(variables);
      await subject.produce("little");
      await sync(subject.worker);
      const health = await subject.worker.health(source);
      expect(health).toMatchObject({ status: 200, state: "live", missing: 0 });
      return { ...subject, cursor: health.cursor };
    }

    it("resumes from the stored cursor after an eviction, and writes nothing twice", async () => {
      const { worker, produce, expectMirrored, cursor } = await synced();
      await worker.kill();
      const before = await worker.query(`SELECT * FROM "${rowTable}"`);
      expect(before).not.toEqual([]);
      const changes = [];
      worker.store.after = ({ writes }) =>
        changes.push(...writes.filter(({ table }) => getTableName(table) === rowTable));

      await produce("little");
      await sync(worker);
      // Had a stored row been written again, there would be fewer new rows than were written.
      const after = await worker.query(`SELECT * FROM "${rowTable}"`);
      const written = changes.flatMap(({ rows = [] }) => rows);
      expect(after).toEqual(expect.arrayContaining(before));
      expect(after.length - before.length).toBe(written.length);
      expect((await worker.health(source)).cursor).toBeGreaterThan(cursor);
      await expectMirrored();
    });

    it("refills a database that was restored to an earlier time", async () => {
      const { worker, produce, expectMirrored } = await synced();
      const restore = await worker.backUp();
      await produce("little");
      await sync(worker);
      await restore();
      await worker.cycleUntilHealthy();
      await expectMirrored();
    });

    it("commits nothing made from another instance's rows, though a restore brings its own revision back", async () => {
      const { worker, produce, expectMirrored } = await synced();
      const toOurs = await worker.backUp();
      await produce("little");
      await sync(worker);
      const toTheirs = await worker.backUp();
      await toOurs();

      const turns = [];
      const once = (name, restore) => !turns.includes(name) && turns.push(name) && restore();
      worker.store.afterRead = ({ sql }) => sql.includes('from "tidemark_progress" where') && once("theirs", toTheirs);
      worker.store.before = (commit) => commit.source && once("ours", toOurs);
      await sync(worker);
      worker.store.before = null;
      await worker.cycleUntilHealthy();
      expect(turns).toContain("theirs");
      await expectMirrored();
    });

    it.each(["rebuild", "reread"])("takes no read of another instance's tables into a %s", async (name) => {
      const { worker, expectMirrored } = await synced();
      const streamed = (await worker.tableNames()).filter((name) =>
        /^(soroban_|lending_|ledger_|engine_|vaults|tidemark_rows_|tidemark_log_segments)/.test(name),
      );
      const disturbed = new Set();
      const committedFrom = [];
      let [toOurs, lastRead] = [null, null];

      // Each kind of read sees empty tables once, and a restore then brings the step's own revision back.
      worker.store.before = (commit) => commit.source && lastRead && committedFrom.push(lastRead);
      worker.store.beforeRead = async ({ sql }) => {
        if (sql.includes('from "tidemark_progress"')) lastRead = null;
        if (disturbed.has(sql) || !streamed.some((table) => sql.includes(table))) return;
        if (!(await storedOf(source)).state.rebuild) return;
        disturbed.add(sql);
        toOurs = { sql, restore: await worker.backUp() };
        for (const table of streamed) await worker.query(`DELETE FROM "${table}"`);
        await worker.query("UPDATE tidemark_progress SET revision = 'theirs'");
      };
      worker.store.afterRead = async ({ sql }) => {
        if (toOurs?.sql !== sql) return;
        await toOurs.restore();
        [toOurs, lastRead] = [null, sql];
      };
      await worker.command({ name }, source);
      await until(async () => committedFrom.length > 0 || (await sync(worker)).ok);

      expect(disturbed.size).toBeGreaterThan(0);
      expect(committedFrom).toEqual([]);
      await expectMirrored();
    });

    it("tries an audit again that has met another instance's revision, and leaves nothing unchecked", async () => {
      const { worker, cursor } = await synced();
      const [disturbed, findings] = [new Set(), []];
      let toOurs = null;

      // Each kind of read meets that revision once, and the step's own is back before it can commit.
      worker.store.beforeRead = async ({ sql, isFenced }) => {
        if (toOurs || disturbed.has(sql) || !isFenced) return;
        const { revision, state } = await loadProgress(openDatabase(testStore()), source);
        if (toOurs || state.audits.length === 0) return;
        disturbed.add(sql);
        toOurs = { sql, revision };
        await worker.query("UPDATE tidemark_progress SET revision = 'theirs' WHERE source = ?", source);
      };
      worker.store.after = async (commit) => {
        if (commit.source) findings.push(...((await storedOf(source)).state.audit?.unchecked ?? []));
      };
      worker.store.afterRead = async ({ sql }) => {
        if (toOurs?.sql !== sql) return;
        await worker.query("UPDATE tidemark_progress SET revision = ? WHERE source = ?", toOurs.revision, source);
        toOurs = null;
      };
      await worker.command({ name: "audit", range: [1, cursor + 1] }, source);
      await until(async () => (await sync(worker)).ok);

      const { audit, audits } = (await storedOf(source)).state;
      expect([findings, audit.examples, audits]).toEqual([[], [], []]);
      expect(Math.min(disturbed.size, audit.checked)).toBeGreaterThan(0);
    });

    it("carries out an audit that was asked for during a rebuild", async () => {
      const { worker, cursor } = await synced();
      worker.store.before = (commit) => isStaged(commit) && connectionLost();
      await worker.command({ name: "rebuild" }, source);
      await worker.command({ name: "audit", range: [1, cursor + 1] }, source);
      const [asked] = (await storedOf(source)).state.audits;

      const queues = [];
      worker.store.before = null;
      worker.store.after = async () => {
        const { rebuild, audits } = (await storedOf(source)).state;
        if (!rebuild) queues.push(audits);
      };
      await until(async () => (await sync(worker)).ok);
      expect(queues).toContainEqual([asked]);
      expect((await storedOf(source)).state.audits).toEqual([]);
    });

    it("repeats the piece of an audit that met a passing database error, and leaves nothing unchecked", async () => {
      const { worker, cursor } = await synced();
      const failed = new Set();
      worker.store.beforeRead = async ({ sql, isFenced }) => {
        if (failed.has(sql) || !isFenced) return;
        if ((await storedOf(source)).state.audits.length === 0) return;
        failed.add(sql);
        await connectionLost();
      };
      await worker.command({ name: "audit", range: [1, cursor + 1] }, source);
      await until(async () => (await sync(worker)).ok && (await storedOf(source)).state.audits.length === 0);

      const { audit } = (await storedOf(source)).state;
      expect(Math.min(failed.size, audit.checked)).toBeGreaterThan(0);
      expect([audit.unchecked, audit.examples]).toEqual([[], []]);
    });

    it("goes on answering from the old tables while a rebuild is stuck, and then swaps in the same rows", async () => {
      const { worker, expectMirrored } = await synced();
      let commits = 0;
      worker.store.before = (commit) => isStaged(commit) && ++commits > 2 && connectionLost();
      await worker.command({ name: "rebuild" }, source);
      expect((await storedOf(source)).state.rebuild.checkpoint.lastKey).toBeGreaterThan(0);
      expect((await worker.health(source)).reason).toContain("Rebuilding");
      await expectMirrored();

      worker.store.before = null;
      await until(async () => (await sync(worker)).ok);
      await expectMirrored();
      expect((await worker.tableNames()).join()).not.toContain("tidemark_staged_");
    });

    it("applies once what is delivered twice", async () => {
      const { worker, produce, repeatDeliveries, expectMirrored } = await synced();
      await repeatDeliveries();
      await produce("pages");
      await sync(worker);
      expect(await worker.health(source)).toMatchObject({ status: 200, missing: 0 });
      await expectMirrored();
    });

    it("stops at a gap, and fails health at once", async () => {
      const { worker, openGap, cursor } = await synced();
      await openGap();
      for (const _attempt of [1, 2]) {
        expect((await sync(worker)).ok).toBe(false);
        expect(await worker.health(source)).toMatchObject({ status: 503, state: "halted", cursor });
      }
    });

    it("stays unhealthy all through an audit of a halt", async () => {
      const { worker, openGap } = await synced();
      await openGap();
      await sync(worker);
      const states = [];
      worker.store.after = async (commit) => {
        if (commit.source) states.push((await loadProgress(openDatabase(testStore()), source)).halted);
      };
      await worker.command({ name: "audit" }, source);
      const { audit } = (await worker.json("/v1/status")).sources.find(({ id }) => id === source);
      expect([audit.at, new Set(states)]).toEqual([expect.anything(), new Set([true])]);
      expect(await worker.health(source)).toMatchObject({ status: 503, state: "halted" });
    });

    it.each(["before", "after"])(
      "loses and repeats nothing when it is restarted just %s a commit",
      { tags: "slow" },
      async (moment) => {
        const { worker, produce, expectMirrored } = await synced();
        await produce("pages");
        let pages = 0;
        worker.store[moment] = (commit) => (isPage(commit) && ++pages === 2 ? new Promise(() => {}) : undefined);
        await worker.cron();
        await until(() => pages >= 2);
        await worker.kill();
        expect((await worker.health(source)).missing).toBeGreaterThan(0);

        await worker.cycleUntilHealthy();
        await expectMirrored();
      },
    );

    it("carries on after a commit that took effect but reported failure", { tags: "slow" }, async () => {
      const { worker, produce, expectMirrored } = await synced();
      await produce("pages");
      let pages = 0;
      worker.store.after = (commit) => isPage(commit) && ++pages === 1 && connectionLost();
      await worker.cycleUntilHealthy();
      expect(pages).toBeGreaterThan(2);
      await expectMirrored();
    });

    it("names a full disk, takes nothing as stored, and recovers by itself", { tags: "slow" }, async () => {
      const { worker, produce, expectMirrored, cursor } = await synced();
      const full = () => Promise.reject(new StoreError("other", "database or disk is full"));
      worker.store.before = full;
      worker.r2.before = (method) => method === "put" && full();
      await advance(120);
      await produce("little");
      expect((await sync(worker)).ok).toBe(false);
      const reason = expect.stringContaining("disk is full");
      expect(await worker.health(source)).toMatchObject({ status: 503, cursor, reason });

      await worker.kill();
      worker.store.before = worker.r2.before = null;
      await worker.cron();
      await untilByAlarm(async () => (await worker.health(source)).status === 200);
      await expectMirrored();
    });

    it("goes stale on a stalled upstream, and recovers by itself", { tags: "slow" }, async () => {
      const { worker, produce, stall, expectMirrored } = await synced({ RPC_TIMEOUT: "2", RPC_MAX_RETRIES: "0" });
      await stall(true);
      await advance(120);
      await sync(worker);
      const health = await worker.health(source);
      expect(health.status).toBe(503);
      expect(health.lagSeconds).toBeGreaterThan(60);

      await stall(false);
      await produce("little");
      await until(async () => {
        await worker.cron();
        await scheduler.wait(200);
        return (await worker.health(source)).status === 200;
      });
      await sync(worker);
      await expectMirrored();
    });

    it("feeds every event once from any cursor, and refuses a cursor that is not its own", async () => {
      const { worker, produce } = await synced();
      const { feed } = worker.config.sources.find(({ id }) => id === source);
      const begin = await feed.end(await storedOf(source));
      await produce("little");
      await sync(worker);

      const stored = await storedOf(source);
      async function readOn(cursor, limit) {
        const events = await feed.after(stored, cursor, limit);
        return events.length === 0 ? [] : [...events, ...(await readOn(events.at(-1).cursor, limit))];
      }
      const events = await readOn(begin, 1_000);
      expect(events.length).toBeGreaterThan(1);
      expect(new Set(events.map(({ cursor }) => cursor)).size).toBe(events.length);
      expect(feed.topics).toEqual(expect.arrayContaining(events.map(({ topic }) => topic)));
      expect(await readOn(begin, 7)).toEqual(events);
      expect(await readOn(events[0].cursor, 1_000)).toEqual(events.slice(1));
      expect(await feed.after(stored, await feed.end(stored), 10)).toEqual([]);
      expect(await feed.after(stored, "nonsense", 10)).toBeNull();
    });
  },
);

// What the engine does for a driver that has only `read`.

import { sql } from "drizzle-orm";
import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { range } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { BudgetSpentError } from "../../../src/core/errors.ts";
import { defineConfig } from "../../../src/index.ts";
import { defineStream, HistoryGoneError, nowSeconds } from "../../../src/kit.ts";
import { rowFormat } from "../../../src/store/archive/row-format.ts";
import { openDatabase } from "../../../src/store/database.ts";
import { loadProgress } from "../../../src/store/progress.ts";
import { segmentLog } from "../../../src/sync/stream/segment-log.ts";
import { testStore } from "../support/database.ts";
import { deploy } from "../support/deployment.ts";
import { loggedEvents } from "../support/logs.ts";

const notes = sqliteTable("notes", {
  key: integer().primaryKey(),
  place: integer().notNull(),
  text: text().notNull(),
  sentAt: integer({ mode: "timestamp" }),
  detail: text({ mode: "json" }),
  receivedAt: integer().$defaultFn(() => Date.now()),
  flagged: integer().notNull().default(0),
  length: integer().generatedAlwaysAs(sql`length(text)`),
});

const ROWS = { table: notes, position: "place", keysPerPosition: 10 };

/** One note in each position, from `oldest` to `head`. */
async function following({ log = ROWS, head = 5, fields = {} } = {}) {
  const upstream = { head, oldest: 1, pageSize: 100 };
  upstream.read = async ({ after }) => {
    if (upstream.error) throw upstream.error;
    if (after + 1 < upstream.oldest) throw new HistoryGoneError("That is gone.", upstream.oldest);
    const cursor = Math.min(upstream.head, after + upstream.pageSize);
    const events = range(after + 1, cursor + 1).map((place) => ({ key: 0, place, text: `note ${place}`, ...fields }));
    return { events, cursor, head: upstream.head, finalized: 0, liveAt: nowSeconds() };
  };
  const source = { id: "notes", identity: "test", endpointVariables: [], reorgs: true, log, open: () => upstream };
  const worker = await deploy(defineConfig({ sources: [defineStream(source)] }), { AUDIT_POINTS: "3" });
  await sync(worker);
  return { upstream, worker };
}

const sync = (worker) => worker.cycle({ steps: ["index"] });
const auditOf = async (worker) => (await worker.json("/v1/status")).sources[0].audit;

test("what a read assigns to the state while the page before it commits is stored with the next commit", async () => {
  const { upstream, worker } = await following();
  const [committing, assigned] = [Promise.withResolvers(), Promise.withResolvers()];
  const { read } = upstream;
  Object.assign(upstream, { head: 7, pageSize: 1 });
  upstream.read = async (request, step) => {
    if (request.previous) {
      await committing.promise;
      step.state = { ...step.state, session: "second" };
      assigned.resolve();
    }
    return read(request);
  };
  worker.store.before = async ({ tables }) => {
    if (!tables.includes("notes")) return;
    committing.resolve();
    await assigned.promise;
  };
  await sync(worker);

  const { state } = await loadProgress(openDatabase(testStore()), "notes");
  expect(state).toMatchObject({ cursor: 7, session: "second" });
});

describe("an audit", () => {
  test.each([
    ["columns that the database fills in", {}],
    ["values that the database rounds", { fields: { sentAt: new Date(1_500), detail: { at: new Date(0) } } }],
    ["keys that count up", { log: { ...ROWS, keysPerPosition: 0 } }],
  ])("of a log with %s finds only what is wrong", async (_, options) => {
    const { worker } = await following(options);
    expect(await auditOf(worker)).toMatchObject({ checked: 5, mismatches: [], unchecked: [] });
    await worker.query("UPDATE notes SET text = 'edited' WHERE place = 3");
    await sync(worker);
    expect((await auditOf(worker)).mismatches).toEqual([expect.stringContaining("position 3:")]);
  });

  test("reads on through more segments than one query gives", async () => {
    const log = segmentLog({ position: "place", keysPerPosition: 10 }, { ...rowFormat(notes), time: () => null });
    const { upstream, worker } = await following({ log, head: 0 });
    Object.assign(upstream, { head: 60, pageSize: 1 });
    await sync(worker);
    upstream.pageSize = 100;
    await worker.command({ name: "audit" });
    expect(await auditOf(worker)).toMatchObject({ checked: 60, mismatches: [], unchecked: [] });
  });
});

test("a page of segments that is too large for one text is stored whole", { tags: "slow" }, async () => {
  const log = segmentLog({ position: "place", keysPerPosition: 10 }, { ...rowFormat(notes), time: () => null });
  const { upstream, worker } = await following({ log, head: 0 });
  Object.assign(upstream, { head: 16_000, pageSize: 16_000 });
  await sync(worker);
  expect(await loggedEvents(worker)).toMatchObject(
    range(1, 16_001).map((place) => ({ key: 10 * place, text: `note ${place}` })),
  );
});

test("history that upstream dropped during an outage can be given up on", async () => {
  const { upstream, worker } = await following();
  Object.assign(upstream, { oldest: 20, head: 25 });
  await sync(worker);
  expect(await worker.health()).toMatchObject({ state: "halted", cursor: 5, missing: 14 });
  await worker.command({ name: "accept", range: [6, 20], reason: "gone" });
  expect(await worker.health()).toMatchObject({ status: 200, cursor: 25 });
});

test("a page that no step can afford is reported, and the run comes to rest", async () => {
  const { upstream, worker } = await following();
  upstream.error = new BudgetSpentError();
  expect(await sync(worker)).toMatchObject({ ok: false });
  expect(await worker.health()).toMatchObject({ state: "failing", reason: expect.stringContaining("budget") });

  upstream.error = null;
  await sync(worker);
  expect(await worker.health()).toMatchObject({ state: "live" });
});

test("a cycle whose first step fails has its audit all the same", async () => {
  const { upstream, worker } = await following();
  await worker.query("UPDATE notes SET text = 'edited' WHERE place = 3");
  const { read } = upstream;
  upstream.read = () => {
    upstream.read = read;
    throw new BudgetSpentError();
  };
  await sync(worker);
  expect(await worker.health()).toMatchObject({ status: 503, state: "mismatch" });
});

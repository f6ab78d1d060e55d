// A stream that outgrows its database, read by a driver of a few lines.
import { env } from "cloudflare:workers";
import { index, integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { range, uniq } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineConfig } from "../../../src/index.ts";
import { defineList, defineStream, HistoryGoneError, nowSeconds } from "../../../src/kit.ts";
import { manifestKey } from "../../../src/store/archive/manifest.ts";
import { D1_LIMITS } from "../../../src/store/d1/limits.ts";
import { onPostgres } from "../support/database.ts";
import { advance, deploy } from "../support/deployment.ts";
import { archivedFiles, archivedRows, countPruned, loggedEvents, storedLog } from "../support/logs.ts";

const payments = sqliteTable(
  "payments",
  { seq: integer().primaryKey(), at: integer().notNull(), payee: text().notNull(), memo: text().notNull() },
  ({ payee, at }) => [index("payments_payee").on(payee), index("payments_at").on(at)],
);

const totals = sqliteTable("totals", { payee: text().primaryKey(), digest: integer().notNull() });

/** Depends on every event of a payee, and on their order. */
const fold = (digest, { seq, memo }) => (digest * 31 + seq + memo.length) % 1_000_000_007;

const payment = (seq, memoLength = 10) => ({
  seq,
  at: 1_700_000_000 + 300 * seq,
  payee: seq === 3 ? "rare" : `p${seq % 7}`,
  memo: `\uFEFF${seq}é`.padEnd(memoLength + (seq % 5), "x"),
});

async function deployed({ head, memoLength, variables }) {
  const upstream = { head, oldest: 1 };
  upstream.read = async ({ after }) => {
    if (after + 1 < upstream.oldest) throw new HistoryGoneError("That is gone.", upstream.oldest);
    const cursor = Math.min(upstream.head, after + 1_000);
    const events = range(after + 1, cursor + 1).map((seq) => payment(seq, memoLength));
    return { events, cursor, head: upstream.head, liveAt: nowSeconds() };
  };
  async function project(events, rows) {
    const table = rows.table(totals);
    table.wantAll();
    await rows.load();
    for (const event of events) table.put({ payee: event.payee, digest: fold(table.get(event)?.digest ?? 0, event) });
  }
  const source = defineStream({
    id: "bank",
    identity: "test",
    endpointVariables: [],
    log: { table: payments, position: "seq", time: ({ at }) => at },
    projection: { version: 1, tables: [totals], project },
    open: () => upstream,
  });
  const list = defineList({
    path: "/v1/payments",
    summary: "Payments",
    source: "bank",
    table: payments,
    order: "desc",
    filters: { payee: { column: payments.payee, schema: z.string().optional() } },
    item: z.object({}),
  });
  const byTime = { ...list, path: "/v1/by-time", sortBy: payments.at, filters: {} };
  const routes = (app) => app.get("/count", async (c) => c.json({ count: await c.var.db.$count(payments) }));
  const config = defineConfig({ sources: [source], plugins: [{ lists: [list, byTime], routes }] });
  const worker = await deploy(config, { AUDIT_POINTS: "0", ...variables });

  async function expectClean() {
    const clean = {};
    for (const event of range(1, upstream.head + 1).map((seq) => payment(seq, memoLength))) {
      clean[event.payee] = fold(clean[event.payee] ?? 0, event);
    }
    const rows = await worker.query("SELECT payee, digest FROM totals");
    expect(Object.fromEntries(rows.map(({ payee, digest }) => [payee, digest]))).toEqual(clean);
    expect(await worker.health()).toMatchObject({ status: 200, state: "live", cursor: upstream.head });
  }
  return { upstream, worker, expectClean };
}

const sync = (worker) => worker.cycle({ steps: ["index"] });
const ALWAYS = { PRUNE_ABOVE_MB: "0" };

describe.skipIf(onPostgres)("on a D1 of 8 MB", { tags: "slow" }, () => {
  const MAX_BYTES = 8e6;
  const MEMO_LENGTH = 800;
  const bytesStored = async () => (await env.DB.prepare("SELECT 1").run()).meta.size_after;

  /** From now on the plan allows only so much, and a commit that adds events past that fails. */
  function shrink(worker, onTestFinished) {
    const limits = D1_LIMITS[worker.variables.CLOUDFLARE_PLAN];
    const { bytes } = limits;
    limits.bytes = MAX_BYTES;
    onTestFinished(() => Object.assign(limits, { bytes }));
    const sizes = [];
    worker.store.after = async () => sizes.push(await bytesStored());
    return sizes;
  }

  test("a stream runs to three times its size, and can still be rebuilt", async ({ onTestFinished }) => {
    // The Free plan would take days to write so many rows.
    const variables = { CLOUDFLARE_PLAN: "paid" };
    const head = (3 * MAX_BYTES) / MEMO_LENGTH;
    const { worker, expectClean } = await deployed({ head, memoLength: MEMO_LENGTH, variables });
    const sizes = shrink(worker, onTestFinished);
    await sync(worker);
    await expectClean();

    await worker.query("UPDATE totals SET digest = 0");
    await worker.command({ name: "rebuild" });
    await expectClean();
    expect(Math.max(...sizes)).toBeLessThan(0.9 * MAX_BYTES);
    const files = await archivedFiles(worker);
    expect(files.reduce((rows, file) => rows + file.rows, 0)).toBe(head);
    expect(uniq(files.map(({ month }) => month))).toEqual(["2023-11", "2023-12", "2024-01", "2024-02"]);
    expect(files.length).toBeLessThan(8);

    // A filter that seldom holds is searched for a part at a time.
    const first = await worker.json("/v1/payments?payee=rare");
    const second = await worker.json(`/v1/payments?payee=rare&cursor=${first.next}`);
    expect([first.items, second.items, second.next]).toEqual([[], [payment(3, MEMO_LENGTH)], null]);
  });

  test("one that has all but filled it makes room before it stores more", async ({ onTestFinished }) => {
    const { upstream, worker, expectClean } = await deployed({ head: 8_500, memoLength: MEMO_LENGTH });
    await sync(worker);
    await worker.kill();
    // As the release left it, with no archive.
    await env.FILES.delete((await env.FILES.list()).objects.map(({ key }) => key));
    await worker.query("UPDATE tidemark_progress SET state = json_remove(state, '$.placement')");
    const sizes = shrink(worker, onTestFinished);
    const full = await bytesStored();
    expect(await worker.health()).toMatchObject({ state: "full" });

    upstream.head += 3_000;
    await sync(worker);
    await expectClean();
    expect(Math.max(...sizes)).toBeLessThanOrEqual(full + 8_192);
  });
});

test("nothing is pruned that the archive gives back changed", async () => {
  const { worker } = await deployed({ head: 20 });
  await sync(worker);
  await worker.query("UPDATE payments SET memo = 'edited' WHERE seq = 5");
  await worker.redeploy(worker.config, ALWAYS);
  await sync(worker);
  expect(await countPruned(worker)).toBe(0);
  expect((await worker.health()).reason).toContain("nothing was pruned");
});

test("a route that queries a pruned log by SQL, or lists it in another order, says that its answer is not complete", async () => {
  const { worker } = await deployed({ head: 20 });
  await sync(worker);
  expect(await worker.json("/count")).toMatchObject({ count: 20, freshness: { complete: true } });
  expect(await worker.json("/v1/by-time")).toMatchObject({ items: { length: 20 }, freshness: { complete: true } });
  await worker.redeploy(worker.config, ALWAYS);
  await sync(worker);
  expect(await worker.json("/count")).toMatchObject({ count: 1, freshness: { complete: false } });
  expect(await worker.json("/v1/by-time")).toMatchObject({ items: [{ seq: 20 }], freshness: { complete: false } });
});

test("one cycle finds every lost file, and reads its events again", { tags: "slow" }, async () => {
  const { worker, expectClean } = await deployed({ head: 5_500, variables: ALWAYS });
  await sync(worker);
  const keys = (await archivedFiles(worker)).map(({ key }) => key);
  expect(keys.length).toBeGreaterThan(1);
  await env.FILES.delete(keys);
  await sync(worker);
  expect(await archivedRows(worker)).toHaveLength(5_500);
  await expectClean();
});

test("new events are stored while R2 fails", async () => {
  const { worker, expectClean } = await deployed({ head: 20, variables: ALWAYS });
  worker.r2.before = (_, key) => String(key).startsWith("archive/") && Promise.reject(new Error("R2 is down."));
  await sync(worker);
  expect(await worker.health()).toMatchObject({ cursor: 20, reason: "Events cannot be archived: R2 is down." });
  worker.r2.before = null;
  await sync(worker);
  await expectClean();
  expect(await countPruned(worker)).toBe(19);
});

test("a feed that has read its state just before some events were pruned skips none", async () => {
  const { worker } = await deployed({ head: 20 });
  await sync(worker);
  const stored = await storedLog(worker);
  await worker.redeploy(worker.config, ALWAYS);
  await sync(worker);
  expect((await stored.feed.after(stored, "5", 3)).map(({ cursor }) => cursor)).toEqual(["6", "7", "8"]);
});

test("a restored database takes from the archive what upstream has dropped since", async () => {
  const { upstream, worker, expectClean } = await deployed({ head: 20, variables: ALWAYS });
  await sync(worker);
  const restore = await worker.backUp();
  upstream.head = 50;
  await sync(worker);
  await restore();
  Object.assign(upstream, { oldest: 45, head: 60 });
  await sync(worker);
  await expectClean();
  expect(await archivedRows(worker)).toHaveLength(60);
});

test("archived events that the database lacks are kept in a table apart", async () => {
  const { upstream, worker } = await deployed({ head: 20 });
  await sync(worker);
  await worker.query("DELETE FROM payments WHERE seq BETWEEN 11 AND 15");
  await worker.redeploy(worker.config, ALWAYS);
  upstream.head = 22;
  await sync(worker);
  await sync(worker);
  expect([(await archivedRows(worker)).length, (await archivedRows(worker, "bank", "_displaced")).length]).toEqual([
    17, 19,
  ]);
});

describe("events that neither the archive nor upstream has", () => {
  test.each(["file", "manifest"])("stop a rebuild until they are given up on, if the %s is gone", async (what) => {
    const { upstream, worker } = await deployed({ head: 20, variables: ALWAYS });
    await sync(worker);
    const [{ key }] = await archivedFiles(worker);
    await env.FILES.delete(what === "file" ? key : manifestKey({ source: "bank", table: "bank_events" }));
    await advance(2);
    Object.assign(upstream, { oldest: 21, head: 25 });
    const before = await worker.query("SELECT count(*) AS payees FROM totals");
    expect((await worker.fetch("/v1/payments")).status).toBe(503);

    await worker.command({ name: "rebuild" });
    expect(await worker.health()).toMatchObject({ status: 503, state: "mismatch", cursor: 25 });
    expect(await worker.query("SELECT count(*) AS payees FROM totals")).toEqual(before);

    await worker.command({ name: "accept", range: [1, 20], reason: "gone" });
    expect((await sync(worker)).ok).toBe(true);
    expect((await loggedEvents(worker)).map(({ seq }) => seq)).toEqual(range(20, 26));
    expect(await archivedRows(worker)).toHaveLength(6);
  });
});

import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { afterEach, describe, expect, test, vi } from "vitest";
import sourcePage from "../../../docs/own-source.md?raw";
import tablePage from "../../../docs/own-table.md?raw";
import { defineConfig } from "../../../src/index.ts";
import { defineStream } from "../../../src/kit.ts";
import { deploy } from "../support/deployment.ts";
import * as ownSource from "./own-source.ts";
import sourceCode from "./own-source.ts?raw";
import * as ownTable from "./own-table.ts";
import tableCode from "./own-table.ts?raw";

afterEach(() => vi.restoreAllMocks());

const configOf = (source) => defineConfig({ sources: [source] });
const sync = (worker) => worker.cycle({ steps: ["index"] });

/** A bank with three payments, which it sends two at a time. */
async function deployBank(source) {
  const payments = [
    { seq: 1, payee: "a", cents: 5 },
    { seq: 2, payee: "b", cents: 7 },
    { seq: 3, payee: "a", cents: 1 },
  ];
  const fetching = vi.spyOn(globalThis, "fetch").mockImplementation(async (url) => {
    const after = Number(new URL(url).searchParams.get("after"));
    const head = payments.at(-1)?.seq ?? 0;
    return Response.json({ head, payments: payments.filter(({ seq }) => seq > after).slice(0, 2) });
  });
  const worker = await deploy(configOf(source), { BANK_URLS: "http://127.0.0.1/bank" });
  expect((await sync(worker)).ok).toBe(true);
  return { worker, payments, fetching };
}

const TOTALS = [
  { name: "a", cents: 6 },
  { name: "b", cents: 7 },
];
const totalsIn = (worker) => worker.query("SELECT * FROM payees ORDER BY name");

test.each([
  ["source", sourcePage, sourceCode],
  ["table", tablePage, tableCode],
])("the %s in the manual is the one tested here", (_, page, code) => {
  expect(page).toContain(code.replace("../../../src/kit.ts", "tidemark/kit"));
});

describe("a source of one's own", () => {
  test("gets its table, health, an audit, metrics and halting from the engine", async () => {
    const { worker, payments } = await deployBank(ownSource.source);
    expect(await worker.health()).toMatchObject({ status: 200, cursor: 3, head: 3, missing: 0 });
    expect(await worker.query("SELECT * FROM payments")).toEqual(payments);
    expect((await worker.json("/v1/status")).sources[0].audit).toMatchObject({ checked: 3, mismatches: [] });
    expect(await (await worker.fetch("/metrics")).text()).toMatch(/rpc_requests_total\{.*source="bank"/);

    payments.push({ seq: 5, payee: "after a gap", cents: 1 });
    await sync(worker);
    expect(await worker.health()).toMatchObject({
      status: 503,
      state: "halted",
      reason: "The log has a gap.",
      cursor: 3,
    });
  });

  test("has a damaged row found by the audit, and repaired by a reread", async () => {
    const { worker, payments } = await deployBank(ownSource.source);
    await worker.query("UPDATE payments SET cents = 9 WHERE seq = 2");
    await sync(worker);
    expect(await worker.health()).toMatchObject({ status: 503, reason: expect.stringContaining("position 2") });

    await worker.command({ name: "reread" });
    expect(await worker.query("SELECT * FROM payments")).toEqual(payments);
    expect((await worker.health()).status).toBe(200);
  });

  test("keeps its rows, and stays unconfirmed, when upstream is emptied", async () => {
    const { worker, payments } = await deployBank(ownSource.source);
    const stored = payments.splice(0);
    await worker.command({ name: "reread" });
    expect(await worker.query("SELECT * FROM payments")).toEqual(stored);
    expect((await worker.health()).reason).toContain("Upstream ends at 0");
  });

  test("is unhealthy if it starts far past upstream's end", async () => {
    const { worker } = await deployBank(ownSource.source);
    const far = await deploy(configOf(defineStream({ ...ownSource.bank, start: 30 })), worker.variables);
    await sync(far);
    expect(await far.health()).toMatchObject({ status: 503, reason: expect.stringContaining("Upstream ends at 3") });
  });

  test("carries on from the state that the first kit stored", async () => {
    const { worker, payments, fetching } = await deployBank(ownSource.source);
    const released = { start: 1, cursor: 3, through: 1, head: 3, confirmedAt: 1, chasing: null, lost: [], audit: null };
    await worker.query("UPDATE tidemark_progress SET state = ?, state_version = 1", JSON.stringify(released));
    await worker.redeploy(worker.config, { AUDIT_POINTS: "0" });
    payments.push({ seq: 4, payee: "c", cents: 2 });
    fetching.mockClear();
    await sync(worker);
    expect(String(fetching.mock.calls[0][0])).toContain("after=3");
    expect(await worker.query("SELECT * FROM payments")).toEqual(payments);
    expect((await worker.health()).status).toBe(200);
  });

  test("refuses, under a new id, to carry on from the old one's rows", async () => {
    const { worker } = await deployBank(ownTable.source);
    await worker.redeploy(
      configOf(defineStream({ ...ownSource.bank, id: "renamed", projection: ownTable.projection })),
    );
    await sync(worker);
    expect(await worker.health()).toMatchObject({ status: 503, reason: expect.stringContaining("formerId") });
    expect(await totalsIn(worker)).toEqual(TOTALS);
  });
});

describe("a table of one's own", () => {
  test("is created, and filled up to the event that its projection refuses", async () => {
    const { worker, payments } = await deployBank(ownTable.source);
    expect(await totalsIn(worker)).toEqual(TOTALS);

    payments.push({ seq: 4, payee: "b", cents: 1 }, { seq: 5, payee: "b", cents: 0 });
    await sync(worker);
    expect(await worker.health()).toMatchObject({ state: "halted", cursor: 4, reason: "Payment 5 has no amount." });
    expect((await totalsIn(worker))[1]).toEqual({ name: "b", cents: 8 });
  });

  test("that is added later is filled from the stored events alone", async () => {
    const { worker, fetching } = await deployBank(ownSource.source);
    await worker.redeploy(configOf(ownTable.source), { AUDIT_POINTS: "0" });
    fetching.mockClear();
    await sync(worker);
    expect(await totalsIn(worker)).toEqual(TOTALS);
    expect(fetching.mock.calls.filter(([url]) => !String(url).includes("after=3"))).toEqual([]);
  });

  test("is rebuilt in a new shape, and not at all by a deploy that changes nothing", async () => {
    const { worker } = await deployBank(ownTable.source);
    await worker.query("UPDATE payees SET cents = 0");
    await worker.redeploy(worker.config);
    await sync(worker);
    expect((await totalsIn(worker)).map(({ cents }) => cents)).toEqual([0, 0]);

    const reshaped = sqliteTable("payees", { seq: integer().primaryKey(), name: text().notNull() });
    const project = (events, rows) => {
      for (const { seq, payee } of events) rows.table(reshaped).put({ seq, name: payee });
    };
    await worker.redeploy(
      configOf(defineStream({ ...ownSource.bank, projection: { version: 1, tables: [reshaped], project } })),
    );
    await sync(worker);
    expect(await totalsIn(worker)).toEqual([
      { seq: 1, name: "a" },
      { seq: 3, name: "a" },
      { seq: 2, name: "b" },
    ]);
    expect((await worker.health()).status).toBe(200);
  });
});

test("an answer says that retain has taken rows from a table whose name has capitals", async () => {
  const table = sqliteTable("bigPayments", { seq: integer().primaryKey() });
  const projection = {
    version: 1,
    tables: [table],
    appendOnly: [{ name: "big", table, order: { key: "seq", time: ({ seq }) => seq }, retain: 60 }],
    project: (events, rows) => {
      for (const { seq } of events) rows.table(table).put({ seq });
    },
  };
  const { worker } = await deployBank(defineStream({ ...ownSource.bank, projection }));
  const routes = (app) => app.get("/v1/big", async (c) => c.json({ items: await c.var.db.select().from(table) }));
  await worker.redeploy(defineConfig({ sources: worker.config.sources, routes }));
  await worker.cycle();
  expect(await worker.json("/v1/big")).toMatchObject({
    items: [],
    archived: [{ table: "big" }],
    freshness: { complete: false },
  });
});

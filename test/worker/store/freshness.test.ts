import { integer, sqliteTable } from "drizzle-orm/sqlite-core";
import { expect, test, vi } from "vitest";
import { HaltError } from "../../../src/core/errors.ts";
import { nowSeconds } from "../../../src/core/time.ts";
import { defineConfig, table } from "../../../src/index.ts";
import { insert } from "../../../src/store/write.ts";
import { recorder, sync, Token } from "../events/logs-support.ts";
import { eventChain, START } from "../events/support.ts";
import { idleSource } from "../events/tables-support.ts";
import { bareSource } from "../support/bare-source.ts";
import { clock } from "../support/clock.ts";
import { deploy } from "../support/deployment.ts";

/** A source whose status is its state, which each step takes from `next`. The view goes by the real clock. */
async function steered(more = {}) {
  clock.advance(-clock.offsetMs / 1000);
  const steering = { next: null };
  const base = bareSource("log", async (step) => {
    const { next } = steering;
    steering.next = null;
    if (next instanceof Error) throw next;
    if (next) await step.commit({ state: next, writes: next.writes?.() });
    return { status: "idle" };
  });
  const source = { ...base, syncStatus: (state) => ({ ...base.syncStatus(), ...state }), ...more };
  const worker = await deploy(defineConfig({ sources: [source] }));
  const step = (next = null) => {
    steering.next = next;
    return sync(worker);
  };
  return { worker, source, step };
}

async function viewRows(worker, name = "freshness") {
  const rows = await worker.query(`SELECT * FROM ${name} ORDER BY source`);
  return rows.map((row) => ({ ...row, stale: Boolean(row.stale), rebuilding: Boolean(row.rebuilding) }));
}

async function expectAsHealth(worker, stale) {
  const [[row], health] = [await viewRows(worker), await worker.health()];
  expect([row.stale, health.ok]).toEqual([stale, !stale]);
  expect(row.through).toBe(health.through && Date.parse(health.through) / 1000);
  expect(row.lag_seconds === null).toBe(health.lagSeconds === null);
  return row;
}

const ago = (seconds) => ({ through: nowSeconds() - seconds - 10, dueAt: nowSeconds() - seconds });

test("the view agrees with /health through a first sync, a lag, a fault, a rebuild and a halt", async () => {
  vi.spyOn(console, "error").mockReturnValue();
  const { worker, step } = await steered();
  await worker.health();
  expect(await expectAsHealth(worker, true)).toMatchObject({ source: "log", through: null, age_seconds: null });

  await step({ ...ago(0), position: { cursor: 7, head: 7 } });
  expect(await expectAsHealth(worker, false)).toMatchObject({ cursor: 7, rebuilding: false, problem: null });
  await step(ago(-500));
  expect(await expectAsHealth(worker, false)).toMatchObject({ lag_seconds: 0 });
  await step(ago(5_000));
  const { lag_seconds, age_seconds } = await expectAsHealth(worker, true);
  expect([Math.round(lag_seconds / 100), age_seconds - lag_seconds]).toEqual([50, 10]);
  await step({ ...ago(0), fault: "It differs." });
  await expectAsHealth(worker, true);
  await step({ ...ago(0), rebuilding: "Rebuilding." });
  expect(await expectAsHealth(worker, false)).toMatchObject({ rebuilding: true });
  await step(new HaltError("It forked."));
  expect(await expectAsHealth(worker, true)).toMatchObject({ problem: "It forked." });
});

test("a source goes stale in the view with the Worker dead", { tags: "slow" }, async () => {
  const { worker, step } = await steered({ maxLagSeconds: 5 });
  await step(ago(0));
  await worker.kill();
  expect(await viewRows(worker)).toMatchObject([{ stale: false }]);
  await scheduler.wait(7_000);
  expect(await viewRows(worker)).toMatchObject([{ stale: true }]);
});

test("a deploy that commits nothing shows in the view, and an idle step writes no row for it", async () => {
  vi.spyOn(console, "error").mockReturnValue();
  const { worker, source, step } = await steered();
  await step(ago(5_000));
  const deployWith = async (changes) => {
    await worker.redeploy(defineConfig({ sources: [{ ...source, maxLagSeconds: 9_000, ...changes }] }));
    await step();
  };
  await deployWith({});
  await expectAsHealth(worker, false);
  const written = [];
  worker.store.after = ({ tables }) => void written.push(...tables);
  await step();
  expect(written).not.toContain("tidemark_progress");

  await deployWith({ identity: "log:other" });
  await expectAsHealth(worker, true);
  await deployWith({});
  await expectAsHealth(worker, false);
  await deployWith({ checkVariables: () => expect.unreachable("LOG_URL is not set.") });
  await expectAsHealth(worker, true);
  await deployWith({});
  await deployWith({ id: "other" });
  expect(await viewRows(worker)).toMatchObject([
    { source: "log", stale: true },
    { source: "other", stale: true },
  ]);
});

test("a source whose contracts have ended is never stale", async () => {
  const chain = await eventChain();
  const worker = await chain.deploy(recorder({ Token: { ...Token, endBlock: START + 100 } }));
  await sync(worker);
  expect(await expectAsHealth(worker, false)).toMatchObject({ cursor: START + 100, lag_seconds: 0 });
});

test("a user's table may be called freshness, and the view is tidemark_freshness too", async () => {
  const { worker, source, step } = await steered();
  const deployWith = async (...sources) => {
    await worker.redeploy(defineConfig({ sources }), { RPC_URLS: "http://127.0.0.1:1" });
    expect((await worker.fetch("/v1/status")).status).toBe(200);
  };
  await step(ago(0));
  await deployWith(source, idleSource("idle", { one: table("freshness", (t) => ({ id: t.integer().primaryKey() })) }));
  expect(await worker.query("SELECT id FROM freshness")).toEqual([]);
  await deployWith(source);
  await expectAsHealth(worker, false);

  const own = sqliteTable("freshness", { id: integer().primaryKey() });
  await deployWith({ ...source, tables: [own] });
  await step({ ...ago(0), writes: () => [insert(own, [{ id: 5 }])] });
  await deployWith(source);
  expect(await worker.query("SELECT * FROM freshness")).toEqual([{ id: 5 }]);
  expect(await viewRows(worker, "tidemark_freshness")).toMatchObject([{ source: "log", stale: false }]);
});

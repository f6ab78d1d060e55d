// The first release's storage, as it was when the upgrade arrived in the middle of a cycle.
import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { expect, test } from "vitest";
import { digest } from "../../../src/core/digest.ts";
import { advance, until } from "../support/deployment.ts";
import { duneNode } from "../support/dune.ts";
import { HOUR, indexer } from "../support/evm.ts";
import release from "./1.json";

const inObject = (namespace, name, work) =>
  runInDurableObject(env[namespace].getByName(name), (_, { storage }) => work(storage.kv));

const ended = (name) => ({ name, ok: true, seconds: 1, error: null, report: {} });

/** Deploys today's code on the release's storage, with its second cycle at the step `current`. */
async function upgradeDuring(current, { steps = [], agenda = {}, variables, before } = {}) {
  const { worker } = await indexer({ hours: 40, variables });
  const inserts = Object.entries(release.rows).flatMap(([table, rows]) =>
    rows.map((row) => env.DB.prepare(`INSERT INTO "${table}" VALUES (${row.map(() => "?")})`).bind(...row)),
  );
  await env.DB.batch([...release.schema.map((sql) => env.DB.prepare(sql)), ...inserts]);
  for (const [key, text] of Object.entries(release.bucket)) await env.FILES.put(key, text);
  for (const [object, entries] of release.objects)
    await inObject(...object, (kv) => entries.map((one) => kv.put(...one)));

  const startedAtMs = Date.now();
  const cycle = current && {
    number: 2,
    trigger: "schedule",
    request: {},
    startedAtMs,
    ended: steps.map(ended),
    shrinkage: { freeCounts: true, halvings: 1 },
    current: { startedAtMs, report: {}, resumeAtMs: 0, ...current },
  };
  await inObject("COORDINATOR", "coordinator", (kv) => kv.put("agenda", { ...kv.get("agenda"), cycle, ...agenda }));
  await before?.(worker);
  await advance(10);
  await worker.redeploy(worker.config);
  await worker.cron();
  return worker;
}

const finished = (worker, cycle) =>
  until(async () => (await worker.schedulerState()).recent.find(({ number }) => number === cycle), 20);

const DRAFT = { replaces: null, cursor: null, changes: null, before: {}, marks: {}, files: {} };

test("a cycle that waited for its sources ends, and then the one that was queued", async () => {
  const queued = [{ number: 3, trigger: "request", request: { steps: ["files"] } }];
  const worker = await upgradeDuring({ name: "index", carry: [2] }, { agenda: { queued } });
  expect(await finished(worker, 3)).toMatchObject({ ok: true, steps: [{ name: "files" }] });
  const { recent } = await worker.schedulerState();
  expect(recent.map(({ number, ok }) => [number, ok])).toEqual([3, 2, 1].map((number) => [number, true]));
  // The source was not asked for another run, so the step went on from its checkpoint.
  expect(await env.SOURCES.getByName("chain").activity()).toMatchObject({
    runsAsked: 2,
    written: { own: expect.toSatisfy(Number.isFinite) },
  });
  expect(await inObject("COORDINATOR", "coordinator", (kv) => kv.get("agenda"))).toBeUndefined();
});

test.each([
  ["in a cycle", { name: "files", carry: DRAFT }, { steps: ["index"] }],
  [
    "between cycles",
    null,
    { agenda: { interlude: { request: {}, ended: [], current: { name: "files", carry: DRAFT } } } },
  ],
])("a publication that was under way %s is made", async (_, current, options) => {
  const worker = await upgradeDuring(current, options);
  const { publishedAtMs } = JSON.parse(release.bucket["manifest.json"]);
  await until(async () => (await (await env.FILES.get("manifest.json")).json()).publishedAtMs > publishedAtMs, 20);
  expect((await worker.json("/data/series.supply.json")).points).toHaveLength(3);
});

test("an export to Dune sends what it had yet to send, and no row twice", async () => {
  const dune = await duneNode();
  const { worker: earlier } = await indexer({ hours: 40, variables: dune.variables });
  await earlier.cycle({ steps: ["export-dune"] });
  const target = await digest([dune.url, "team", "tidemark"]);
  const { tables } = await inObject("COORDINATOR", "coordinator", (kv) => kv.get(`dune:${target}`));

  const [{ held, spans }] = JSON.parse(release.rows.progress[0].at(-1)).cohorts;
  const unsent = [held[0][0], held[0][0] + 10 * HOUR];
  async function before({ config }) {
    const { series } = config.sources[0];
    const [{ from }] = Object.values(spans);
    const recipes = {};
    for (const { id, key, decimals } of series) {
      recipes[id] = await digest([{ series_id: id, source: "chain" }, key, decimals, HOUR, from, null]);
    }
    const { cursor } = JSON.parse(release.bucket["manifest.json"]);
    const ledger = { generation: "one", cursor, recipes, owed: [[Object.keys(recipes), [unsent]]], valued: [] };
    await env.DB.prepare("INSERT INTO dune_ledgers VALUES (?, ?)").bind(target, JSON.stringify(ledger)).run();
    const known = { generation: "one", mustClear: false, tables, ordered: [], ingestedAt: 0 };
    await inObject("COORDINATOR", "coordinator", (kv) => kv.put(`dune:${target}`, known));
  }
  const carry = { startedAtMs: Date.now(), listed: true, failuresInARow: 0 };
  const worker = await upgradeDuring(
    { name: "export-dune", carry, report: { rows: 90, batches: 1, catalogues: 1 } },
    { steps: ["index", "files", "pieces"], variables: dune.variables, before },
  );

  const { steps } = await finished(worker, 2);
  expect(steps[3]).toMatchObject({ name: "export-dune", ok: true, report: { rows: 120, batches: 2, catalogues: 1 } });
  await worker.cycle({ steps: ["export-dune"] });
  const sent = (await dune.rows()).map(({ ts }) => Date.parse(ts) / 1000);
  expect([sent.length, Math.min(...sent), Math.max(...sent) + HOUR]).toEqual([30, ...unsent]);
});

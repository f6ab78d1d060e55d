import { env } from "cloudflare:workers";
import { expect, test } from "vitest";
import { defineConfig, evmEvents } from "../../../src/index.ts";
import { Token } from "../events/logs-support.ts";
import { eventChain, SOURCE } from "../events/support.ts";
import { ADMIN, advance, until } from "../support/deployment.ts";
import { blockHoursAgo, HOUR, indexer, NO_AUDIT, sourceOf, tokenSeries } from "../support/evm.ts";
import { archive, archived, listing, urlsOf } from "./support.ts";

/** Two months of days. */
const DAILY = { interval: "1d" };
const SERIES = tokenSeries(blockHoursAgo(30 * 24));
const configOf = (more = {}, source = {}, series = SERIES) =>
  defineConfig({ sources: [sourceOf(series, { ...DAILY, ...source })], ...more });

async function archivedGrid(config = configOf()) {
  const { worker, node } = await indexer({ series: SERIES, source: DAILY, variables: NO_AUDIT });
  await worker.redeploy(config);
  await archive(worker);
  return { worker, node };
}

async function pointsOf(worker, id, headers?) {
  const rows = (await archived(worker, "observations", headers)).filter(({ series_id }) => series_id === id);
  return rows.map(({ ts, block, status, raw, value_text }) => {
    return { ts: ts.toISOString().replace(".000", ""), block: block && Number(block), status, raw, value: value_text };
  });
}

async function expectAsApi(worker, ...ids) {
  for (const id of ids) {
    const { points } = await worker.json(`/v1/series/${id}?from=0`);
    expect(points.length).toBeGreaterThan(20);
    expect(await pointsOf(worker, id), id).toEqual(points);
  }
}

test("the archive has the API's points, and a cycle replaces only the files that have changed", async () => {
  const { worker } = await archivedGrid();
  await expectAsApi(worker, "supply", "held", "price");
  const [november, december] = await urlsOf(worker, "observations");
  expect([november, december]).toEqual([
    expect.stringContaining("date=2026-11"),
    expect.stringContaining("date=2026-12"),
  ]);

  await advance(24 * HOUR);
  expect((await listing(worker)).freshness.stale).toBe(true);
  await archive(worker);
  await expectAsApi(worker, "supply");
  expect(await urlsOf(worker, "observations")).toEqual([november, expect.not.stringContaining(december)]);
  expect((await listing(worker)).freshness).toMatchObject({
    through: "2026-12-21T00:00:00Z",
    stale: false,
    complete: true,
  });
  expect((await worker.fetch(december)).status).toBe(200);
});

test("the archive does not claim a point that was stored while its files were being written", async () => {
  const { worker } = await indexer({ series: SERIES, source: DAILY, variables: NO_AUDIT });
  await worker.cycle({ steps: ["index"] });
  const { through } = await worker.health();
  let [isWriting, isStored] = [false, false];
  worker.r2.before = (method, key) => {
    if (method !== "put" || !key.endsWith(".parquet")) return;
    isWriting = true;
    return until(() => isStored);
  };
  const { cycle } = await (await worker.post("/admin/run", { steps: ["archive"] })).json();
  await until(() => isWriting);
  await advance(24 * HOUR);
  await env.SOURCES.getByName("chain").wake("chain");
  await until(async () => (await worker.health()).through > through);
  isStored = true;
  await until(async () => (await worker.schedulerState()).recent.some(({ number }) => number === cycle));

  expect((await pointsOf(worker, "supply")).at(-1).ts).toBe(through);
  expect((await listing(worker)).freshness).toMatchObject({ through, stale: true });
});

test("a changed formula or decimals, or a lost file, has the files written anew", async () => {
  const derived = (value) => ({ derived: [{ id: "worth", inputs: { price: "price" }, value }] });
  const { worker } = await archivedGrid(configOf(derived(({ price }) => price * 2)));
  await expectAsApi(worker, "worth");
  await worker.redeploy(configOf(derived(({ price }) => price * 3)));
  await archive(worker);
  await expectAsApi(worker, "worth");

  await worker.redeploy(configOf({}, {}, [{ ...SERIES[0], decimals: 6 }]));
  await archive(worker);
  await expectAsApi(worker, "supply");
  expect(await pointsOf(worker, "worth")).toEqual([]);

  const [lost] = await urlsOf(worker, "observations");
  await env.FILES.delete(lost.slice(1));
  expect((await worker.fetch(lost)).status).toBe(503);
  await archive(worker);
  await expectAsApi(worker, "supply");
});

test("points that a restored database lacks stay in the archive", async () => {
  const { worker } = await archivedGrid();
  const restore = await worker.backUp();
  await advance(48 * HOUR);
  await archive(worker);
  const before = await archived(worker, "observations");
  await restore();
  expect((await worker.cycle({ steps: ["archive"] })).ok).toBe(true);
  expect(await archived(worker, "observations")).toEqual(before);
});

test("sums of events are archived once their whole interval is final", async () => {
  const chain = await eventChain({ history: { blocks: 900, transfers: 200 } });
  const series = [{ id: "volume", event: "Token:Transfer", value: ({ event }) => event.args.value, decimals: 18 }];
  const worker = await chain.deploy(evmEvents({ ...SOURCE, contracts: { Token }, on: {}, interval: "1m", series }));
  await archive(worker);
  const { points } = await worker.json("/v1/series/volume?from=0");
  const { time } = await chain.header((await chain.head()) - 80);
  const final = points.filter(({ ts }) => Date.parse(ts) / 1000 + 60 <= time);
  expect(final.length).toBeLessThan(points.length);
  expect(await pointsOf(worker, "volume")).toEqual(final);

  await chain.mine({ blocks: 200 });
  await archive(worker);
  expect((await pointsOf(worker, "volume")).slice(0, points.length)).toEqual(points);
});

test("files answer HEAD and Range, and all of it works while the database is down", async () => {
  const { worker } = await archivedGrid();
  worker.store.beforeRead = () => Promise.reject(new Error("The database is down."));
  const [{ url, bytes }] = (await listing(worker)).tables.observations.files;
  const whole = await (await worker.fetch(url)).bytes();
  const head = await worker.fetch(url, { method: "HEAD" });
  expect([head.headers.get("Content-Length"), head.headers.get("Accept-Ranges")]).toEqual([String(bytes), "bytes"]);

  const ranges = { "0-3": [0, 4], "-8": [bytes - 8, bytes], "100-": [100, bytes], "5-99999999": [5, bytes] };
  for (const [range, [from, to]] of Object.entries(ranges)) {
    const part = await worker.fetch(url, { headers: { Range: `bytes=${range}` } });
    expect([part.status, part.headers.get("Content-Range")]).toEqual([206, `bytes ${from}-${to - 1}/${bytes}`]);
    expect(await part.bytes()).toEqual(whole.slice(from, to));
  }
  expect((await worker.fetch(url, { headers: { Range: `bytes=${bytes}-` } })).status).toBe(416);
  expect((await worker.fetch(url.replace(".parquet", "0.parquet"))).status).toBe(404);
});

test("a source that turns private takes its files out of the public's reach at once", async () => {
  const { worker } = await archivedGrid();
  const [url] = await urlsOf(worker, "observations");
  await worker.redeploy(defineConfig({ sources: [{ ...sourceOf(SERIES, DAILY), private: true }] }));
  expect((await listing(worker)).tables).toEqual({});
  for (const method of ["GET", "HEAD"]) expect((await worker.fetch(url, { method })).status).toBe(401);
  for (const path of [url, "/archive/manifest.json"]) {
    expect((await worker.fetch(path, { headers: ADMIN })).headers.get("Cache-Control")).toBe("private, no-store");
  }
  expect(await pointsOf(worker, "supply", ADMIN)).toHaveLength(30);
});

test("a renamed source keeps its archive, and a dropped one leaves nothing in it", async () => {
  const { worker } = await archivedGrid();
  await worker.redeploy(configOf({}, { id: "renamed", formerId: "chain" }));
  await worker.fetch("/v1/status");
  await expectAsApi(worker, "supply");
  await archive(worker);
  expect(new Set((await archived(worker, "observations")).map(({ source }) => source))).toEqual(new Set(["renamed"]));

  while (!(await (await worker.post("/admin/stored/renamed/drop", {})).json()).done);
  const { objects } = await env.FILES.list({ prefix: "archive/" });
  expect(objects.map(({ key }) => key)).toEqual(["archive/_marks.json"]);
  expect(await listing(worker)).toMatchObject({ tables: {}, freshness: { stale: true } });
});

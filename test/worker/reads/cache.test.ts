import { env } from "cloudflare:workers";
import { expect, test } from "vitest";
import { seconds } from "../support/clock.ts";
import { onPostgres, runInPostgres } from "../support/database.ts";
import { ADMIN, advance } from "../support/deployment.ts";
import { configOf, HOUR, hoursAgo, indexer, NEWEST, NO_AUDIT, sourceOf } from "../support/evm.ts";

/** Enough for a page that is worth keeping. */
const HOURS = 400;
const PATH = "/v1/series/supply";

async function indexed(options) {
  const setUp = await indexer({ hours: HOURS, variables: { ON_DEMAND: "yes", ...NO_AUDIT }, ...options });
  await setUp.worker.cycle({ steps: ["index"] });
  return setUp;
}

/** The answer, and whether any point was read for it. */
async function ask(worker, path = PATH, init = undefined) {
  let readPoints = false;
  worker.store.beforeRead = ({ sql }) => {
    readPoints ||= sql.includes("tidemark_points");
  };
  const response = await worker.fetch(path, init);
  const text = (await response.text()).replace(/"ageSeconds":\d+/, '"ageSeconds":0');
  return { status: response.status, etag: response.headers.get("ETag"), text, readPoints };
}

test("a long page is made once, and has the freshness of each request", async () => {
  const { worker } = await indexed();
  for (const path of [PATH, `${PATH}?format=csv`, "/v1/query?series=supply,held,price"]) {
    const first = await ask(worker, path);
    expect(first).toMatchObject({ status: 200, readPoints: true });
    expect(await ask(worker, path)).toEqual({ ...first, readPoints: false });
    expect((await ask(worker, path, { headers: { "If-None-Match": first.etag } })).status).toBe(304);
  }

  const before = await ask(worker);
  await advance(10 * HOUR);
  const later = await ask(worker);
  expect(JSON.parse(before.text).freshness.stale).toBe(false);
  expect(JSON.parse(later.text).freshness.stale).toBe(true);
  expect(later.etag).not.toBe(before.etag);
  expect(await ask(worker, `${PATH}?maxLag=1h&order=desc`)).toMatchObject({ status: 503, readPoints: false });
});

test("requests share a page only if they ask for the same points in the same form", async () => {
  const { worker } = await indexed();
  const from = seconds(hoursAgo(350));
  const queries = [`from=${from}`, `from=${from + 1}`, `to=${hoursAgo(1)}`, `cursor=${from + 2 * HOUR}`, "order=desc"];
  const paths = [...queries, "limit=399", ""].map((query) => `${PATH}?${query}`).concat("/v1/series/held");
  const texts = [];
  for (const path of paths) texts.push((await ask(worker, path)).text);
  expect(new Set(texts).size).toBe(paths.length);
  expect(await ask(worker, `${PATH}?from=${from + 60}`)).toMatchObject({ text: texts[1], readPoints: false });
});

test("a repair and a new config show at once", async () => {
  const { worker, node, series } = await indexed({ nodes: [{ lying: true }] });
  const newest = async () => (await worker.json(PATH)).points.at(-1);
  const wrong = await newest();
  await node.set({ lying: null });
  await worker.command({ name: "reread", range: [seconds(NEWEST), seconds(NEWEST) + 1] });
  const right = await newest();
  expect(right.raw).not.toBe(wrong.raw);

  await worker.redeploy(configOf(series.map((one) => ({ ...one, decimals: 0 }))));
  expect((await newest()).value).toBe(right.raw);
});

// Only D1 has the triggers that notice an edit.
test.skipIf(onPostgres)("each edit by hand shows at once, and pages are kept again after a commit", async () => {
  const { worker } = await indexed();
  await ask(worker);
  for (const step of [1, 2]) {
    const { block } = (await worker.json(PATH)).points.at(-1);
    await worker.query("UPDATE tidemark_points SET block = block + ?", step);
    expect((await worker.json(PATH)).points.at(-1).block).toBe(block + step);
  }
  await worker.query("UPDATE tidemark_points SET block = block - 3");
  await advance(HOUR);
  await worker.cycle({ steps: ["index"] });
  await ask(worker);
  expect((await ask(worker)).readPoints).toBe(false);
});

test("a private page that is kept still needs the token", async () => {
  const { worker, series } = await indexed();
  await worker.redeploy({ sources: [Object.assign(sourceOf(series), { private: true })] });
  await ask(worker, PATH, { headers: ADMIN });
  expect(await ask(worker, PATH, { headers: ADMIN })).toMatchObject({ status: 200, readPoints: false });
  expect((await ask(worker)).status).toBe(404);
});

test("a published file is fetched once, and its successor is served at once", async () => {
  const { worker } = await indexed({ hours: 30 });
  const newest = async () => (await worker.json("/data/series.supply.json")).points.at(-1).ts;
  await worker.cycle({ steps: ["files"] });
  expect(await newest()).toBe(NEWEST);
  worker.r2.operations.length = 0;
  expect(await newest()).toBe(NEWEST);
  expect(worker.r2.operations.map(([, key]) => key)).toEqual(["manifest.json"]);

  await advance(HOUR);
  await worker.cycle({ steps: ["index", "files"] });
  expect(await newest()).toBe(hoursAgo(-1));
});

test("the newest values in `observations` take a few rows", async () => {
  const { worker } = await indexed();
  const newest = (order) =>
    `SELECT ts, raw FROM observations WHERE series_id = 'supply' ORDER BY ${order} DESC LIMIT 2`;
  const rows = await worker.query(newest("seq"));
  expect(rows.map(({ ts }) => ts)).toEqual([seconds(NEWEST), seconds(hoursAgo(1))]);
  expect(await worker.query(newest("ts"))).toEqual(rows);

  if (!onPostgres) {
    const { meta } = await env.DB.prepare(newest("seq")).all();
    expect(meta.rows_read).toBeLessThan(10);
    return;
  }
  await runInPostgres("ANALYZE tidemark_points, tidemark_series, tidemark_progress");
  for (const order of ["seq", "ts"]) {
    const plan = JSON.stringify(await runInPostgres(`EXPLAIN ANALYZE ${newest(order)}`));
    expect(Number(/on tidemark_points .*?actual time=\S+ rows=(\d+)/.exec(plan)[1]), plan).toBeLessThan(10);
  }
});

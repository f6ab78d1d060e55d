// The most series that a config may have, behind the cloud's limits on values, results and calls.

import { env } from "cloudflare:workers";
import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { endOfLog, readLog } from "../../../src/store/commit-log.ts";
import { d1Store } from "../../../src/store/d1/store.ts";
import { openDatabase } from "../../../src/store/database.ts";
import { commit, loadAllProgress, loadProgress } from "../../../src/store/progress.ts";
import { PointTable } from "../../../src/sync/grid/point-table.ts";
import { onPostgres, testStore } from "../support/database.ts";
import { ADMIN, advance, until } from "../support/deployment.ts";
import { duneNode } from "../support/dune.ts";
import { address, blockHoursAgo, HOUR, hoursAgo, indexer, NO_AUDIT, tokenSeries, trueReading } from "../support/evm.ts";

const MAX_SERIES = 20_000;

const callKey = (index) => String(index).padStart(8, "k");

async function emptySource() {
  const { worker } = await indexer({ hours: 1, variables: { ON_DEMAND: "yes", ...NO_AUDIT } });
  await worker.cycle({ steps: ["index"] });
  const store = onPostgres ? testStore() : d1Store(worker.d1.binding);
  const db = openDatabase(store);
  return { worker, store, db, progress: await loadProgress(db, "chain") };
}

test("a source's state may be larger than a row", async () => {
  const { store, db, progress } = await emptySource();
  const span = (index) => ({
    firstBlock: 400_000_000 + index,
    from: 1_797_627_599 + index,
    until: 1_897_627_599,
    note: "ahead",
  });
  const state = Object.fromEntries(
    range(MAX_SERIES).map((index) => [`${callKey(index)}:400000000:500000000`, span(index)]),
  );
  expect(JSON.stringify(state).length).toBeGreaterThan(2_000_000);

  await commit(store, progress, { state }, 0);
  expect(JSON.stringify((await loadProgress(db, "chain")).state)).toBe(JSON.stringify(state));
  expect(JSON.stringify((await loadAllProgress(db)).get("chain").state)).toBe(JSON.stringify(state));
});

test("a point may be larger than a row, as when every call reverts with a long reason", { tags: "slow" }, async () => {
  const { worker, store, db, progress } = await emptySource();
  const table = new PointTable(db, progress.number, HOUR);
  const reverts = range(MAX_SERIES).map((index) => [callKey(index), `reverted:${index} ${"残高".repeat(20)}`]);
  const [{ id, key }] = worker.config.sources[0].series;
  const readings = Object.fromEntries([...reverts, [key, "7"]]);
  const point = { ts: HOUR, block: 99_999_999, blockTime: HOUR, readings };
  const later = { ...point, ts: 2 * HOUR, readings: { other: "1" } };
  await store.write(table.write([point, later]));

  const picked = { [callKey(0)]: readings[callKey(0)], [key]: "7" };
  expect(JSON.stringify(await table.at([HOUR]))).toBe(JSON.stringify([point]));
  expect(await table.within([[0, 2 * HOUR]], Object.keys(picked))).toEqual([{ ...point, readings: picked }]);
  expect(await table.lastOfEach([0], 24 * HOUR, [key], { anyOf: [key], until: 24 * HOUR })).toEqual([
    { ...point, readings: { [key]: "7" } },
  ]);
  const [failed] = await table.failedOrLate([[0, 3 * HOUR]], 0, 10);
  expect(JSON.stringify(failed.readings)).toBe(JSON.stringify(Object.fromEntries(reverts)));
  const observed = () => worker.query("SELECT raw FROM observations WHERE series_id = ? AND ts = ?", id, HOUR);
  expect(await observed()).toEqual([{ raw: "7" }]);

  await store.write(table.write([{ ...point, readings: { other: "2" } }]));
  expect(await table.at([HOUR])).toEqual([{ ...point, readings: { other: "2" } }]);
  expect(await observed()).toEqual([]);
});

test("the log can be followed after thousands of series were filled in", async () => {
  const { store, db, progress } = await emptySource();
  const cursor = await endOfLog(db);
  const calls = range(MAX_SERIES - 1).map(callKey);
  let base = progress;
  for (const ts of range(250)) {
    ({ progress: base } = await commit(
      store,
      base,
      { change: { ranges: [[ts, ts + 1]], calls: ts === 100 ? null : calls } },
      0,
    ));
  }
  const commits = (await readLog(db, cursor, 1_000)).commits.get(progress.number);
  expect(commits.map((one) => one.calls?.length)).toEqual(
    range(250).map((ts) => (ts === 100 ? undefined : calls.length)),
  );
  expect(commits.at(-1).calls).toEqual(calls);
});

test("20,000 series are indexed, published, served and exported", { tags: "slow", timeout: 900_000 }, async () => {
  const common = { ...tokenSeries(blockHoursAgo(13))[1], endBlock: 99_999_999 };
  const series = range(MAX_SERIES).map((index) => ({
    ...common,
    id: `balance.${address(index)}`,
    args: [address(index)],
  }));
  const dune = await duneNode({ countOnly: true });
  const variables = { ...dune.variables, CLOUDFLARE_PLAN: "paid", ON_DEMAND: "yes" };
  const { worker, chain } = await indexer({ series, variables });
  const last = worker.config.sources[0].series.at(-1);

  for (const hours of [0, 1]) {
    await advance(hours * HOUR);
    const { cycle } = await (await worker.post("/admin/run", {})).json();
    const { steps } = await until(
      async () => (await worker.schedulerState()).recent.find(({ number }) => number === cycle),
      400,
    );
    expect(steps.filter(({ ok }) => !ok)).toEqual([]);
    expect(steps.find(({ name }) => name === "export-dune").report.rows).toBe((hours === 0 ? 14 : 1) * MAX_SERIES);
  }

  const newest = { ts: hoursAgo(-1), raw: trueReading(chain, last, blockHoursAgo(-1)) };
  expect((await worker.json(`/data/series.${last.id}.json`)).points.at(-1)).toMatchObject(newest);
  expect((await worker.json(`/v1/series/${last.id}`)).points.at(-1)).toMatchObject(newest);
  expect((await worker.json("/data/catalogue.json")).series).toHaveLength(MAX_SERIES);
  for (const path of [
    "/health",
    "/metrics",
    "/v1/status",
    "/v1/catalogue",
    "/v1/series",
    "/v1/coverage",
    "/v1/snapshots/chain",
  ]) {
    expect((await worker.fetch(path, { headers: ADMIN })).status, path).toBe(200);
  }
  expect((await env.FILES.list({ prefix: "pieces/" })).objects).not.toEqual([]);
});

import { describe, expect, test } from "vitest";
import { defineConfig, erc20Abi, evmEvents, readSeries } from "../../../src/index.ts";
import { chainFor } from "../../../src/sim/evm/from-source.ts";
import { eventChain, SOURCE, START, TOKEN } from "../events/support.ts";
import { ADMIN, advance, until } from "../support/deployment.ts";
import { duneNode } from "../support/dune.ts";
import {
  blockHoursAgo,
  blocks,
  HOUR,
  hoursAgo,
  indexer,
  lateSeries,
  NEWEST,
  nodeFor,
  sourceOf,
  withHole,
} from "../support/evm.ts";
import { connect } from "../support/socket.ts";

const INDEX = { steps: ["index"] };

const worth = { id: "worth", inputs: { held: "held", price: "price" }, value: ({ held, price }) => held * price };
const growth = {
  id: "growth",
  inputs: { now: "worth", before: { series: "worth", ago: "3h" } },
  value: ({ now, before }) => now / before,
};

async function deployed(derived, options) {
  const setUp = await indexer({ hours: 40, ...options });
  const redeploy = (some) => setUp.worker.redeploy(defineConfig({ sources: [sourceOf(setUp.series)], derived: some }));
  await redeploy(derived);
  return { ...setUp, redeploy };
}

const pointsOf = async (worker, id, query = "") => (await worker.json(`/v1/series/${id}${query}`)).points;
const numbersOf = async (worker, id) =>
  new Map((await pointsOf(worker, id)).map(({ ts, value }) => [ts, Number(value)]));

/** A second chain, whose one series is `late`. */
async function secondChain(interval) {
  const series = [lateSeries(blockHoursAgo(30, { chainId: 2 }))];
  const source = sourceOf(series, { id: "other", chainId: 2, rpcUrlsVar: "OTHER_URLS", interval });
  return { source, variables: { OTHER_URLS: (await nodeFor(chainFor(source))).url } };
}

const both = { id: "both", inputs: { a: "supply", b: "late" }, value: ({ a, b }) => a + b };

test("is computed from its inputs, and has no value where they have none or its formula fails", async () => {
  const broken = { id: "broken", inputs: { a: "supply" }, value: ({ a }) => a.no.such };
  const overrides = { held: { reverts: [blocks(10, 10)] } };
  const { worker } = await deployed([growth, worth, broken], { ...withHole(20, 20), chain: { overrides } });
  await worker.cycle({ steps: ["index", "files"] });

  const [held, price] = [await numbersOf(worker, "held"), await numbersOf(worker, "price")];
  const worthAt = (hours) => held.get(hoursAgo(hours)) * price.get(hoursAgo(hours));
  const { points, freshness } = await worker.json("/v1/series/growth");
  const at = (hours) => points.find(({ ts }) => ts === hoursAgo(hours));
  expect(at(0)).toEqual({ ts: NEWEST, block: null, status: "ok", raw: null, value: String(worthAt(0) / worthAt(3)) });
  for (const hours of [10, 7]) expect(at(hours)).toMatchObject({ status: "no-value", value: null });
  expect([at(37), at(20), at(17), points.length]).toEqual([undefined, undefined, undefined, 35]);
  expect(freshness).toMatchObject({ through: hoursAgo(21), stale: true, complete: false });
  const isComplete = async (from) => (await worker.json(`/v1/series/growth?from=${hoursAgo(from)}`)).freshness.complete;
  expect([await isComplete(17), await isComplete(16)]).toEqual([false, true]);

  const { series } = await worker.json("/v1/coverage");
  expect(series.find(({ id }) => id === "growth").missing.map(({ from }) => from)).toEqual([20, 17].map(hoursAgo));
  expect((await worker.json("/v1/snapshots/chain")).derived).toEqual({
    growth: at(0).value,
    worth: (await pointsOf(worker, "worth")).at(-1).value,
    broken: null,
  });
  expect((await worker.json("/data/series.broken.json")).points[0]).toMatchObject({ status: "error", value: null });
  const file = await worker.json("/data/series.growth.json");
  expect(file.points).toEqual(
    (await pointsOf(worker, "growth", "?interval=1d")).map((point) => ({ day: point.ts.slice(0, 10), ...point })),
  );
  expect((await worker.json("/data/catalogue.json")).series[3]).toMatchObject({
    id: "growth",
    kind: "derived",
    interval: "1h",
    agg: "last",
  });
});

test("a changed formula reaches the files and Dune, and reads nothing from upstream", async () => {
  const dune = await duneNode();
  const { worker, node, redeploy } = await deployed([worth, growth], { variables: dune.variables });
  const exported = () => worker.cycle({ steps: ["files", "export-dune"] });
  async function expectLevel() {
    const rows = (await dune.rows()).toSorted((a, b) => Date.parse(a.ingested_at) - Date.parse(b.ingested_at));
    for (const id of ["worth", "growth"]) {
      const own = rows.filter(({ series_id }) => series_id === id);
      expect(new Map(own.map(({ ts, value }) => [ts, Number(value)]))).toEqual(await numbersOf(worker, id));
      expect((await worker.json(`/data/series.${id}.json`)).points).toMatchObject(
        await pointsOf(worker, id, "?interval=1d"),
      );
    }
    return rows.length;
  }
  await worker.cycle(INDEX);
  await exported();
  expect(await expectLevel()).toBe(4 * 40 + 37);
  await advance(HOUR);
  await worker.cycle(INDEX);
  await exported();
  expect(await expectLevel()).toBe(4 * 41 + 38);

  await node.resetStats();
  await redeploy([{ ...worth, value: ({ held, price }) => held + price }, growth]);
  await exported();
  expect(await expectLevel()).toBe(5 * 41 + 2 * 38);
  expect((await node.stats()).calls).toBe(0);
});

test("the files and Dune get the points that a series takes over from stored rows", async () => {
  const dune = await duneNode();
  const { worker, series } = await deployed([], { variables: dune.variables });
  await worker.cycle(INDEX);
  const derived = [{ id: "twice", inputs: { a: "supply" }, value: ({ a }) => 2 * a }];
  await worker.redeploy(
    defineConfig({ sources: [sourceOf([{ ...series[0], startBlock: blockHoursAgo(30) }])], derived }),
  );
  await worker.cycle({
    steps: ["index", "files", "export-dune"],
    scope: { range: [Date.parse(hoursAgo(1)) / 1000, 2e9] },
  });
  await worker.cycle({ steps: ["index", "files", "export-dune"] });
  expect(await dune.latest()).toHaveLength(2 * 31);
  for (const id of ["supply", "twice"]) expect((await worker.json(`/data/series.${id}.json`)).points).toHaveLength(2);
});

test("across chains it has the coarser grid, and the worse freshness", async () => {
  const { worker, series } = await indexer({ hours: 40 });
  const other = await secondChain("2h");
  await worker.redeploy(defineConfig({ sources: [sourceOf(series), other.source], derived: [both] }), other.variables);
  await worker.cycle(INDEX);
  const [supply, late] = [await numbersOf(worker, "supply"), await numbersOf(worker, "late")];
  expect(late.size).toBe(16);
  expect(await numbersOf(worker, "both")).toEqual(
    new Map([...late].map(([ts, value]) => [ts, supply.get(ts) + value])),
  );
  const { rows } = await worker.json(`/v1/query?series=supply,both&from=${hoursAgo(1)}`);
  expect(rows.map(({ values, partial }) => [values.both === null, partial])).toEqual([
    [true, undefined],
    [false, undefined],
  ]);

  await advance(6 * HOUR);
  await worker.cycle({ ...INDEX, sources: ["chain"] });
  expect((await worker.json("/v1/series/supply")).freshness.stale).toBe(false);
  expect((await worker.json("/v1/series/both")).freshness).toMatchObject({ through: NEWEST, stale: true });
});

test("the stream sends a point once its last input is stored, on whichever chain, and resumes anywhere", async () => {
  const { worker, series } = await indexer({ hours: 5 });
  const other = await secondChain("1h");
  await worker.redeploy(defineConfig({ sources: [sourceOf(series), other.source], derived: [both] }), other.variables);
  await worker.cycle(INDEX);
  const client = await connect(worker);
  expect((await client.subscribe("chain")).topics).toEqual(["points", "changes", "series"]);

  await advance(2 * HOUR);
  await worker.cycle({ ...INDEX, sources: ["chain"] });
  await until(() => client.eventsOf("points").length === 2, 10);
  expect(client.eventsOf("series")).toEqual([]);
  await worker.cycle({ ...INDEX, sources: ["other"] });
  await until(() => client.eventsOf("series").length >= 2, 10);
  const expected = (await pointsOf(worker, "both")).slice(-2).map(({ ts, value }) => ({ ts, values: { both: value } }));
  expect(client.eventsOf("series").toSorted((a, b) => a.ts.localeCompare(b.ts))).toEqual(expected);

  const resumed = await connect(worker);
  await resumed.subscribe("chain", { cursor: client.events.at(-2).cursor });
  expect(resumed.events).toEqual(client.events.slice(-1));
  const cursor = client.events[0].cursor.replace(/~.*/, "~7.zzzz,7.zzzz");
  expect(await resumed.subscribe("chain", { cursor })).toMatchObject({ error: { code: "cursor_unknown" } });
});

describe("in a config of events alone", () => {
  async function summing(more) {
    const chain = await eventChain();
    const dune = await duneNode();
    const contracts = { Token: { abi: erc20Abi, address: TOKEN, startBlock: START } };
    const series = [{ id: "count", event: "Token:Transfer" }];
    const config = defineConfig({
      sources: [evmEvents({ ...SOURCE, contracts, interval: "1m", series, ...more })],
      derived: [{ id: "twice", inputs: { count: "count" }, value: ({ count }) => 2 * count, agg: "sum" }],
      routes: (app) => app.get("/v1/mine", async (c) => c.json(await readSeries(c, "twice", { interval: "1d" }))),
    });
    const worker = await chain.deploy(config, dune.variables);
    await worker.cycle();
    return { chain, dune, worker };
  }

  test("sums and what is derived from them are in every route, file and export", async () => {
    const { chain, dune, worker } = await summing();
    const counts = await numbersOf(worker, "count");
    const total = counts.values().reduce((sum, count) => sum + count);
    expect(total).toBeGreaterThan(50);
    const { rows } = await worker.json("/v1/query?series=count,twice&interval=1d");
    expect(rows).toMatchObject([{ values: { count: `${total}`, twice: `${2 * total}` }, partial: ["count", "twice"] }]);
    expect(await worker.json("/v1/mine")).toMatchObject({
      points: [{ value: `${2 * total}` }],
      freshness: { stale: false },
    });
    expect((await worker.json("/data/series.count.json")).points).toMatchObject([{ raw: `${total}`, partial: true }]);
    expect((await worker.json("/v1/coverage")).series.map(({ stored }) => stored[0].count)).toEqual([
      counts.size,
      counts.size,
    ]);
    expect(await dune.latest()).toHaveLength(2 * counts.size);
    const [ts, count] = [...counts].at(-1);
    expect(await worker.json("/v1/snapshots/events")).toMatchObject({
      ts,
      values: { count: `${count}` },
      derived: { twice: `${2 * count}` },
    });

    const client = await connect(worker);
    await client.subscribe("events", { topics: ["series"] });
    await chain.mine({ blocks: 40, transfers: 7 });
    await worker.cycle(INDEX);
    const { values, ts: sent } = await until(() => client.eventsOf("series")[0], 10);
    const stored = (await numbersOf(worker, "count")).get(sent);
    expect([sent > ts, values]).toEqual([true, { count: `${stored}`, twice: `${2 * stored}` }]);
  });

  test("what is derived from a private source is private", async () => {
    const { dune, worker } = await summing({ private: true });
    for (const path of ["/v1/series/twice", "/v1/query?series=twice", "/v1/snapshots/events", "/v1/mine"]) {
      expect([path, (await worker.fetch(path)).status]).toEqual([path, 404]);
      const { status, headers } = await worker.fetch(path, { headers: ADMIN });
      expect([path, status, headers.get("Cache-Control")]).toEqual([path, 200, "private, no-store"]);
    }
    for (const path of ["/v1/series", "/v1/coverage", "/v1/catalogue", "/data/catalogue.json"]) {
      expect([path, (await worker.json(path)).series]).toEqual([path, []]);
    }
    expect((await worker.fetch("/data/series.twice.json")).status).toBe(404);
    expect(await dune.rows()).toBeUndefined();
  });
});

import { csvParse } from "d3-dsv";
import { describe, expect, test } from "vitest";
import { seconds } from "../support/clock.ts";
import { advance } from "../support/deployment.ts";
import {
  address,
  blockHoursAgo,
  blocks,
  configOf,
  HOUR,
  hoursAgo,
  indexer,
  NEWEST,
  tokenSeries,
  withHole,
} from "../support/evm.ts";

const FRESH = { through: NEWEST, lagSeconds: 0, ageSeconds: expect.any(Number), stale: false, complete: true };
const HUGE = "115792089237316195423570985008687907853269984665640564039457584007913129639935";

const hoursBetween = (oldest, newest) => Array.from({ length: oldest - newest + 1 }, (_, n) => hoursAgo(oldest - n));

/** 100 hours, from 2026-12-16T09:00Z, in which `held` meets every outcome and `price` is negative. */
async function indexed(options, request) {
  const overrides = {
    supply: { readings: [[0, HUGE]] },
    held: { reverts: [{ ...blocks(50, 50), reason: "paused" }], undecodable: [blocks(49, 49)] },
    price: { deployBlock: blockHoursAgo(97), readings: [[0, ["7", "-150000000"]]] },
  };
  const setUp = await indexer({ chain: { overrides }, ...options });
  await setUp.worker.cycle(request);
  return setUp;
}

const HOLED = withHole(60, 31);

const timesOf = async (worker, query) => (await worker.json(`/v1/series/supply?${query}`)).points.map(({ ts }) => ts);

async function pagesOf(worker, query) {
  const pages = [];
  for (let cursor = ""; cursor !== null; ) {
    const { points, next } = await worker.json(`/v1/series/supply?${query}${cursor && `&cursor=${cursor}`}`);
    pages.push(points.map(({ ts }) => ts));
    cursor = next;
  }
  return pages;
}

async function expectRefusal(worker, path, status, code, message) {
  const response = await worker.fetch(path);
  expect([path, response.status, response.headers.get("Cache-Control")]).toEqual([path, status, "no-store"]);
  expect(await response.json()).toEqual({ error: { code, message: expect.stringMatching(message) } });
}

describe.each([
  ["from D1", { steps: ["index"] }],
  ["from pieces", {}],
])("a series, %s,", (_, request) => {
  test("gives every point oldest first, with exact values and each status", async () => {
    const { worker, chain } = await indexed({}, request);
    const { series, points, next, freshness } = await worker.json("/v1/series/supply");
    expect({ series, next, freshness }).toEqual({
      series: (await worker.json("/v1/series")).series[0],
      next: null,
      freshness: FRESH,
    });
    const value = `${HUGE.slice(0, -18)}.${HUGE.slice(-18)}`;
    expect(points).toEqual(
      hoursBetween(99, 0).map((ts) => ({ ts, block: chain.blockAt(seconds(ts)), status: "ok", raw: HUGE, value })),
    );

    const outcomes = async (path) => (await worker.json(path)).points.map((p) => [p.status, p.raw, p.value]);
    expect(await outcomes(`/v1/series/held?from=${hoursAgo(50)}&limit=2`)).toEqual([
      ["reverted", null, null],
      ["undecodable", null, null],
    ]);
    expect(await outcomes(`/v1/series/price?from=${hoursAgo(98)}&limit=2`)).toEqual([
      ["no-code", null, null],
      ["ok", "-150000000", "-1.5"],
    ]);
  });

  test("takes both ends as included, however the times are written", async () => {
    const { worker } = await indexed({}, request);
    for (const query of [
      "from=2026-12-18&to=2026-12-18T02:00:00Z",
      `from=${seconds("2026-12-18")}&to=${seconds("2026-12-18") + 2 * HOUR}`,
      "from=2026-12-17T23:00:01Z&to=2026-12-18T02:59:59.999Z",
      "from=2026-12-18T02:00+02:00&to=2026-12-18 02:00",
    ]) {
      expect(await timesOf(worker, query)).toEqual(hoursBetween(60, 58));
    }
    expect(await timesOf(worker, `from=${NEWEST}&to=${NEWEST}`)).toEqual([NEWEST]);
    for (const query of ["to=2020-01-01", "from=2030-01-01", "from=2026-12-18T00:10Z&to=2026-12-18T00:50Z"]) {
      expect(await worker.json(`/v1/series/supply?${query}`)).toMatchObject({ points: [], next: null });
    }
  });

  test("thins to each period's last point", async () => {
    const { worker } = await indexed({}, request);
    const closes = ["16", "17", "18", "19"].map((day) => `2026-12-${day}T23:00:00Z`);
    expect(await timesOf(worker, "interval=1d")).toEqual([...closes, NEWEST]);
    expect(await timesOf(worker, "interval=1d&from=2026-12-17&to=2026-12-18")).toEqual(closes.slice(1, 3));
    expect(await timesOf(worker, "interval=6h&from=2026-12-19T20:00Z")).toEqual([13, 7, 1, 0].map(hoursAgo));
    // Periods count from 1970, which began on a Thursday, as does 2026-12-17.
    expect(await timesOf(worker, "interval=7d")).toEqual([closes[0], NEWEST]);
    expect(await timesOf(worker, "interval=9999d")).toEqual([NEWEST]);
    expect(await pagesOf(worker, "interval=1d&limit=2")).toEqual([closes.slice(0, 2), closes.slice(2), [NEWEST]]);
  });

  test("pages across a hole with full pages, and is complete only beside it", async () => {
    const { worker } = await indexed(HOLED, request);
    const pages = await pagesOf(worker, "limit=10");
    expect(pages.map((page) => page.length)).toEqual(Array(7).fill(10));
    expect(pages.flat()).toEqual([...hoursBetween(99, 61), ...hoursBetween(30, 0)]);
    expect(await timesOf(worker, "interval=1d")).toEqual([85, 61, 13, 0].map(hoursAgo));

    for (const [query, complete] of [
      ["", false],
      [`to=${hoursAgo(61)}`, true],
      [`to=${hoursAgo(60)}`, false],
      [`from=${hoursAgo(31)}`, false],
      [`from=${hoursAgo(30)}`, true],
      ["interval=1d&to=2026-12-17", true],
      ["interval=1d&to=2026-12-18", false],
    ]) {
      const { freshness } = await worker.json(`/v1/series/supply?${query}`);
      expect([query, freshness]).toMatchObject([query, { through: hoursAgo(61), stale: true, complete }]);
    }
  });
});

describe("the series routes", () => {
  test("list the config, before anything is indexed", async () => {
    const { worker } = await indexer();
    const { series } = await worker.json("/v1/series");
    expect(series[2]).toMatchObject({ id: "price", output: "1" });
    expect(series[1]).toEqual({
      id: "held",
      source: "chain",
      contract: address(1),
      call: "balanceOf(address)",
      args: [address(9)],
      output: "0",
      decimals: 18,
      unit: "TKN",
      description: null,
      kind: "sampled",
      interval: "1h",
      agg: "last",
    });
    expect(await worker.json("/v1/series/held")).toMatchObject({
      points: [],
      next: null,
      freshness: { through: null, stale: true, complete: false },
    });
  });

  test("give 10,000 points a page", { tags: "slow" }, async () => {
    const { worker } = await indexer({ series: tokenSeries(blockHoursAgo(10_004)).slice(0, 1) });
    await worker.cycle();
    const pages = await pagesOf(worker, "");
    expect(pages.map((page) => page.length)).toEqual([10_000, 5]);
    expect(pages.flat()).toEqual(hoursBetween(10_004, 0));
  });

  test("give CSV with the same points, the freshness in headers and a link to the next page", async () => {
    const { worker } = await indexed();
    const path = `/v1/series/held?from=${hoursAgo(51)}&limit=3`;
    const response = await worker.fetch(`${path}&format=csv`);
    expect(Object.fromEntries(response.headers)).toMatchObject({
      "content-type": "text/csv; charset=utf-8",
      "content-disposition": 'attachment; filename="held.csv"',
      "cache-control": "public, max-age=30",
      "tidemark-through": NEWEST,
      "tidemark-lag-seconds": "0",
      "tidemark-stale": "false",
      "tidemark-complete": "true",
    });
    const cells = (await worker.json(path)).points.map((point) => Object.values(point).map((cell) => `${cell ?? ""}`));
    const rows = csvParse(await response.text());
    expect([rows.columns, ...rows.map(Object.values)]).toEqual([["ts", "block", "status", "raw", "value"], ...cells]);

    const [, link] = /^<(.*)>; rel="next"$/.exec(response.headers.get("Link"));
    expect(csvParse(await (await worker.fetch(`/v1/series/held${link}`)).text())[0].ts).toBe(hoursAgo(48));
  });

  test("answer 304 only while the answer is the same, and 503 past maxLag", async () => {
    const { worker } = await indexed();
    const headers = { "If-None-Match": (await worker.fetch("/v1/series/supply")).headers.get("ETag") };
    expect((await worker.fetch("/v1/series/supply", { headers })).status).toBe(304);
    expect((await worker.fetch("/v1/series/supply?maxLag=15m")).headers.get("Cache-Control")).toBe("no-store");

    await advance(2 * HOUR);
    expect((await worker.fetch("/v1/series/supply", { headers })).status).toBe(200);
    for (const path of ["/v1/series/supply", "/v1/snapshots/chain"]) {
      await expectRefusal(worker, `${path}?maxLag=15m`, 503, "stale", /1h 15m behind/);
    }
  });

  test("keep to a series' blocks when the config narrows them", async () => {
    const { worker, series } = await indexed();
    await worker.redeploy(configOf([{ ...series[0], startBlock: blockHoursAgo(50), endBlock: blockHoursAgo(20) }]));
    await worker.cycle({ steps: ["index"] });
    expect(await timesOf(worker, "")).toEqual(hoursBetween(50, 20));
    expect(await timesOf(worker, "interval=1d")).toEqual([37, 20].map(hoursAgo));
  });

  test("name what is wrong with a request", async () => {
    const { worker } = await indexer();
    for (const query of [
      "from=yesterday",
      "from=2026-02-30",
      "to=-1",
      "to=17977680000000",
      "to=2026-12-01&from=2026-12-02",
      "interval=90m",
      "interval=0h",
      "interval=daily",
      "format=xml",
      "limit=0",
      "limit=10001",
      "limit=1.5",
      "cursor=abc",
      "maxLag=soon",
    ]) {
      await expectRefusal(
        worker,
        `/v1/series/supply?${query}`,
        400,
        "bad_parameter",
        `${query.split("=")[0]}: expected`,
      );
    }
    await expectRefusal(worker, "/v1/series/nothing", 404, "not_found", "no series nothing");
    await expectRefusal(worker, "/v1/snapshots/chain?at=noon", 400, "bad_parameter", "at: expected");
    await expectRefusal(worker, "/v1/snapshots/nothing", 404, "not_found", "The choices: chain");
  });
});

describe("a snapshot", () => {
  test("is the newest point, or the one at or before `at`, with the reasons for missing values", async () => {
    const { worker, chain } = await indexed();
    const block = chain.blockAt(seconds(NEWEST));
    expect(await worker.json("/v1/snapshots/chain")).toEqual({
      ts: NEWEST,
      block,
      blockTime: new Date(chain.timeOf(block) * 1000).toISOString().replace(".000", ""),
      final: true,
      values: { supply: HUGE, held: String(BigInt(chain.truth("held", block).outputs[0])), price: "-150000000" },
      failures: {},
      freshness: FRESH,
    });
    for (const at of [hoursAgo(50), seconds(hoursAgo(49)) - 1]) {
      expect(await worker.json(`/v1/snapshots/chain?at=${at}`)).toMatchObject({
        ts: hoursAgo(50),
        values: { held: null },
        failures: { held: { status: "reverted", reason: "paused" } },
      });
    }
    expect(await worker.json("/v1/snapshots/chain?at=2030-01-01")).toMatchObject({ ts: NEWEST, freshness: FRESH });
    await expectRefusal(worker, "/v1/snapshots/chain?at=2020-01-01", 404, "not_found", "no grid point");
  });

  test("is never an older point standing in for a missing one", async () => {
    const { worker } = await indexer(HOLED);
    await expectRefusal(worker, "/v1/snapshots/chain", 404, "not_indexed", "No point of chain");
    await worker.cycle();
    await expectRefusal(worker, `/v1/snapshots/chain?at=${hoursAgo(40)}`, 404, "not_indexed", hoursAgo(40));
    expect((await worker.json(`/v1/snapshots/chain?at=${hoursAgo(61)}`)).freshness.complete).toBe(true);

    await advance(2 * HOUR);
    expect(await worker.json("/v1/snapshots/chain")).toMatchObject({ ts: NEWEST, freshness: { complete: false } });
  });

  test("is not complete while a series that was added is missing from it", async () => {
    const late = { ...tokenSeries(blockHoursAgo(99))[0], id: "late", address: address(3) };
    const { worker, series } = await indexed({ onChain: [late] });
    await worker.redeploy(configOf([...series, late]));
    expect(await worker.json("/v1/snapshots/chain")).toMatchObject({
      values: { supply: HUGE, late: null },
      freshness: { complete: false },
    });
  });
});

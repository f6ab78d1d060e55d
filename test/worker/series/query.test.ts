import { csvParse } from "d3-dsv";
import { range } from "es-toolkit";
import { parseUnits } from "viem";
import { describe, expect, test } from "vitest";
import { defineConfig } from "../../../src/index.ts";
import { blockHoursAgo, blocks, hoursAgo, indexer, sourceOf, tokenSeries, withHole } from "../support/evm.ts";

// The newest point is at noon on Sunday, 20 December 2026. A hundred hours begin at nine on the 16th.

async function indexed(options, request = { steps: ["index"] }) {
  const { worker } = await indexer(options);
  await worker.cycle(request);
  return worker;
}

const midnight = (day) => `2026-${day}T00:00:00Z`;
const rawsOf = async (worker, id, day) =>
  (await worker.json(`/v1/series/${id}?from=2026-${day}&to=2026-${day}T23:59`)).points.map(({ raw }) => BigInt(raw));

async function allRows(worker, query) {
  const rows = [];
  for (let cursor = ""; cursor !== null; ) {
    const page = await worker.json(`/v1/query?${query}${cursor && `&cursor=${cursor}`}`);
    rows.push(...page.rows);
    cursor = page.next;
  }
  return rows;
}

describe.each([
  ["from the database", { steps: ["index"] }],
  ["from segments", { steps: ["index", "pieces"] }],
])("a query %s", (_, request) => {
  test("gives each aggregate exactly, and marks the periods that are not whole", async () => {
    const worker = await indexed({}, request);
    const raws = await rawsOf(worker, "supply", "12-18");
    const sum = raws.reduce((total, raw) => total + raw);
    const sorted = raws.toSorted((a, b) => (a < b ? -1 : 1));
    const scale = 10n ** 18n;
    const expected = { last: raws[23], first: raws[0], min: sorted[0], max: sorted[23], sum };
    const values = [...Object.entries(expected).map(([agg, raw]) => [agg, raw * scale]), ["avg", (sum * scale) / 24n]];
    expect(new Set(raws).size).toBe(24);

    for (const [agg, value] of values) {
      const { series, rows, next } = await worker.json(`/v1/query?series=supply,price&interval=1d&agg=${agg}`);
      expect([series.map(({ id }) => id), next]).toEqual([["supply", "price"], null]);
      expect(rows.map(({ ts }) => ts)).toEqual(["16", "17", "18", "19", "20"].map((day) => midnight(`12-${day}`)));
      expect([agg, parseUnits(rows[2].values.supply, 36)]).toEqual([agg, value]);
      expect(rows.map(({ partial }) => partial?.length)).toEqual([2, undefined, undefined, undefined, 2]);

      const { points } = await worker.json(`/v1/series/supply?interval=1d&agg=${agg}&order=desc`);
      expect(points.map(({ value, partial }) => [value, partial])).toEqual(
        rows.map(({ values, partial }) => [values.supply, partial && true]).reverse(),
      );
    }
  });
});

test("a period with a hole has no sum or average, and one with a revert is marked", async () => {
  const overrides = { held: { reverts: [blocks(20, 20)] } };
  const worker = await indexed({ ...withHole(84, 58), chain: { overrides } });
  const query = async (more) =>
    worker.json(`/v1/query?series=supply,held&interval=1d&from=2026-12-17&to=2026-12-19${more}`);
  const both = ["supply", "held"];
  for (const agg of ["avg", "sum"]) {
    const { rows, freshness } = await query(`&agg=${agg}`);
    expect(freshness.complete).toBe(false);
    expect(rows).toEqual([
      { ts: midnight("12-17"), values: { supply: null, held: null }, partial: both },
      { ts: midnight("12-18"), values: { supply: null, held: null }, partial: both },
      { ts: midnight("12-19"), values: { supply: expect.any(String), held: expect.any(String) }, partial: ["held"] },
    ]);
  }
  expect((await query("")).rows[1]).toMatchObject({ values: { supply: expect.any(String) }, partial: both });
  const cut = await worker.json("/v1/query?series=supply&interval=1d&agg=sum&from=2026-12-19T01:00&limit=1");
  expect(cut).toMatchObject({ rows: [{ ts: midnight("12-19"), partial: ["supply"] }], freshness: { complete: true } });
});

test("weeks begin on Monday, months on the first, and pages join up in either order", async () => {
  const worker = await indexed({ series: tokenSeries(blockHoursAgo(24 * 56)), source: { interval: "1d" } });
  const starts = async (query) => (await allRows(worker, `series=supply&${query}`)).map(({ ts }) => ts);
  expect(await starts("interval=week&from=2026-11-30")).toEqual(["11-30", "12-07", "12-14"].map(midnight));
  expect(await starts("interval=month&order=desc&limit=1")).toEqual(["12-01", "11-01", "10-01"].map(midnight));
  const [from, to] = [midnight("12-01"), midnight("12-03")].map(Date.parse);
  expect(await starts(`from=${from}&to=${to}&interval=86400000`)).toEqual(["12-01", "12-02", "12-03"].map(midnight));

  for (const query of ["series=supply,held", "series=price&interval=1w&agg=avg"]) {
    const rows = await allRows(worker, query);
    expect(await allRows(worker, `${query}&limit=7`)).toEqual(rows);
    expect(await allRows(worker, `${query}&limit=7&order=desc`)).toEqual(rows.toReversed());
  }
  const { points, next } = await worker.json("/v1/series/supply?order=desc&limit=2");
  const more = await worker.json(`/v1/series/supply?order=desc&limit=1&cursor=${next}`);
  expect([...points, ...more.points].map(({ ts }) => ts)).toEqual(["12-20", "12-19", "12-18"].map(midnight));
});

test("series of several intervals share rows and pages, and a dashboard's own parameters are understood", async () => {
  const { worker, series } = await indexer();
  const coarse = sourceOf([{ ...series[0], id: "coarse" }], { id: "other", interval: "6h" });
  await worker.redeploy(defineConfig({ sources: [sourceOf(series), coarse] }));
  await worker.cycle({ steps: ["index"] });

  const rows = await allRows(worker, "series=coarse,supply");
  expect(rows).toHaveLength(100);
  for (const { ts, values } of rows) expect(values.coarse).toBe(new Date(ts).getUTCHours() % 6 ? null : values.supply);
  expect(await allRows(worker, "series=coarse,supply&order=desc&limit=9")).toEqual(rows.toReversed());

  // Grafana's range is to the millisecond, and it escapes the commas of a variable.
  const [from, to] = ["2026-12-18T05:17:09.123Z", "2026-12-19T05:17:09.123Z"].map(Date.parse);
  const days = `series=coarse%2Csupply&from=${from}&to=${to}&interval=12h&agg=first`;
  const csv = csvParse(await (await worker.fetch(`/v1/query?${days}&format=csv&maxLag=1h`)).text());
  expect(csv.map(({ ts, partial, coarse, supply }) => [ts, partial, coarse === supply])).toEqual([
    [midnight("12-18"), "coarse supply", true],
    ["2026-12-18T12:00:00Z", "", true],
    [midnight("12-19"), "", true],
  ]);
  expect(await allRows(worker, `${days}&order=desc&limit=1`)).toEqual((await allRows(worker, days)).toReversed());
});

test("CSV has the rows of the JSON, with their marks, and links to the next page", async () => {
  const worker = await indexed();
  const path = "/v1/query?series=supply, price,supply&interval=1d&agg=avg&limit=2";
  const { rows } = await worker.json(path);
  const response = await worker.fetch(`${path}&format=csv`);
  const parsed = csvParse(await response.text());
  expect(parsed.columns).toEqual(["ts", "supply", "price", "partial"]);
  expect([...parsed]).toEqual(
    rows.map(({ ts, values, partial = [] }) => ({ ts, ...values, partial: partial.join(" ") })),
  );
  const [, link] = /<(.*)>/.exec(response.headers.get("Link"));
  expect(csvParse(await (await worker.fetch(`/v1/query${link}`)).text())[0].ts).toBe(midnight("12-18"));
});

test("a query that is wrong is told why", async () => {
  const { worker } = await indexer();
  for (const [query, status, message] of [
    ["", 400, /^series: expected 1 to 50/],
    ["series=,", 400, /^series: expected/],
    [`series=${range(51)}`, 400, /^series: expected/],
    ["series=supply,nothing", 404, /no series nothing/],
    ["series=supply&interval=90m", 400, /multiple of 1h, the interval of supply/],
    ["series=supply&agg=mean", 400, /^agg: /],
    ["series=supply&order=up", 400, /^order: /],
    ["series=supply&form=1", 400, /Did you mean/],
  ]) {
    const response = await worker.fetch(`/v1/query?${query}`);
    expect([query, response.status, (await response.json()).error.message]).toEqual([
      query,
      status,
      expect.stringMatching(message),
    ]);
  }
  expect(await worker.json("/v1/query?series=supply")).toMatchObject({ rows: [], freshness: { stale: true } });
});

test("a page ends early rather than read too many points, and one period with too many is refused", {
  tags: "slow",
}, async () => {
  const { worker, series } = await indexer({ series: tokenSeries(blockHoursAgo(999)) });
  // Each point of the last is made from one of each of the others.
  const others = Object.fromEntries(range(699).map((n) => [`d${n}`, `d${n}`]));
  const link = (n) => ({ id: `d${n}`, inputs: n === 699 ? others : { a: "supply" }, value: () => 1 });
  await worker.redeploy(defineConfig({ sources: [sourceOf(series)], derived: range(700).map(link) }));
  await worker.cycle({ steps: ["index"] });

  const { rows, next } = await worker.json("/v1/query?series=d699&interval=1d&agg=sum");
  expect([rows.length < 42, next]).toEqual([true, expect.any(String)]);
  const all = await allRows(worker, "series=d699&interval=1d&agg=sum");
  expect(all.reduce((sum, { values }) => sum + Number(values.d699), 0)).toBe(1_000);
  const { error } = await worker.json(`/v1/query?series=d699&interval=1y&agg=sum&to=${hoursAgo(0)}`);
  expect(error.message).toMatch(/^interval: expected a shorter one, or fewer series/);
});

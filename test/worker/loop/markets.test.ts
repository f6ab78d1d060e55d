import { csvParse } from "d3-dsv";
import { expect, test } from "vitest";
import { defineConfig, LOOP_REGISTRY, loop } from "../../../src/index.ts";
import { fromColumns } from "../../../src/presets/loop/columns.ts";
import { createChain } from "../../../src/sim/evm/chain.ts";
import { chainFor } from "../../../src/sim/evm/from-source.ts";
import { clock, seconds } from "../support/clock.ts";
import { NO_DATABASE } from "../support/database.ts";
import { advance, deploy } from "../support/deployment.ts";
import { HOUR, nodeFor } from "../support/evm.ts";

const BROKEN = "spectra-sdeusd";

/** The USD market alone, around the days on which one of its oracles fell tenfold and then began to revert. */
async function usdMarket({ since = "2025-10-31", interval = "1h" } = {}) {
  clock.set("2025-11-09T12:30:00Z");
  const block = createChain({ chainId: 1, series: [] }).blockAt(seconds(since));
  const usd = LOOP_REGISTRY.markets.find(({ id }) => id === "usd");
  const market = JSON.parse(JSON.stringify(usd), (key, value) => (key === "deployBlock" ? block : value));
  const config = defineConfig(loop({ registry: { ...LOOP_REGISTRY, markets: [market] }, interval }));
  const worker = await deploy(config, { ETH_RPC_URLS: (await nodeFor(chainFor(config.sources[0]))).url });
  expect((await worker.cycle()).ok).toBe(true);
  return worker;
}

const market = (worker, query = "") => worker.json(`/api/markets/usd?${query}`);
const csv = async (worker, query = "") =>
  csvParse(await (await worker.fetch(`/api/markets/usd?format=csv&${query}`)).text());
const figures = ({ day, ts, block, ...rest }) => rest;

test("the file holds the analytics, flags partial totals, and is summarised for the first page", async () => {
  const worker = await usdMarket();
  const { daily, analytics } = await market(worker);
  expect(analytics.oracleEvents).toMatchObject([
    { vault: BROKEN, day: "2025-11-07", kind: "move", change: expect.closeTo(-0.9, 2) },
    { vault: BROKEN, day: "2025-11-08", kind: "reverted", to: null },
  ]);
  expect(daily.filter((row) => row.collateral_value_partial).map(({ day }) => day)).toEqual([
    "2025-11-08",
    "2025-11-09",
  ]);
  expect(analytics.yield.at(-1)).toMatchObject({ staker_apy_7d: expect.any(Number), staker_apy_30d: null });

  const [summary] = (await worker.json("/data/loop.overview.json")).markets;
  expect(summary.latest).toEqual(daily.at(-1));
  expect(summary.weekly.map(({ day }) => day)).toEqual(["2025-11-02", "2025-11-09"]);
  const firstPrice = daily.find((row) => row.slp_price).slp_price;
  expect(summary.weekly[1].staker_return).toBe(daily.at(-1).slp_price / firstPrice - 1);
  expect(summary.underCollateralised[0]).toMatchObject({ vault: BROKEN, firstDay: "2025-11-07", days: 1 });

  await advance(24 * HOUR);
  await worker.cycle();
  const later = await market(worker);
  expect(later.analytics.flows.at(-1)).toMatchObject({
    day: "2025-11-10",
    tvl_change: later.daily.at(-1).tvl - later.daily.at(-2).tvl,
  });
  expect((await worker.json("/data/loop.overview.json")).markets[0].latest).toEqual(later.daily.at(-1));
});

test("meta.json and an unknown market are written as the Python indexer writes them", async () => {
  const worker = await usdMarket({ since: "2025-11-07" });
  const text = await (await worker.fetch("/data/meta.json")).text();
  const meta = JSON.parse(text);
  expect(text).toBe(`${JSON.stringify(meta, null, 1)}\n`);
  for (const instant of [meta.generatedAt, meta.freshness[1], meta.health.reverting[0].lastObserved]) {
    expect(instant).toMatch(/^2025-11-\d\dT\d\d:\d\d:\d\d\+00:00$/);
  }
  expect(Date.parse(meta.nextAt) - Date.parse(meta.generatedAt)).toBe(HOUR * 1000);

  const unknown = await worker.fetch("/api/markets/doge");
  expect([unknown.status, await unknown.json()]).toEqual([404, { error: "unknown market doge" }]);
});

test("the dashboard's copy of a market gives the same figures from under half the bytes", async () => {
  const worker = await usdMarket({ since: "2025-09-01", interval: "1d" });
  const [file, columns] = await Promise.all([market(worker), worker.json("/data/loop.columns.usd.json")]);
  const { daily, vaults, analytics } = file;
  expect(fromColumns(columns)).toEqual({ market: "usd", daily, vaults, analytics });
  expect(JSON.stringify(columns).length).toBeLessThan(JSON.stringify(file).length / 2);
});

test("days are cut to a range, and given as CSV, with no database", async () => {
  const worker = await usdMarket();
  await worker.redeploy(worker.config, NO_DATABASE);
  const part = await market(worker, `from=2025-11-07&to=2025-11-08&vault=${BROKEN}`);
  expect(part.daily.map(({ day }) => day)).toEqual(["2025-11-07", "2025-11-08"]);
  expect(Object.keys(part.vaults)).toEqual([BROKEN]);
  expect(part.analytics.flows).toHaveLength(2);
  expect(part.freshness).toMatchObject({ stale: false, through: "2025-11-09T12:00:00Z" });

  expect((await csv(worker)).columns.join()).toBe(
    "day,tvl,available_liquidity,total_borrowed,utilization,borrow_apr,supply_apr,lp_supply,lp_price,slp_supply," +
      "slp_price,staked_tvl,locked_tvl,collateral_value,vault_debt,active_vaults",
  );
  const headersOf = async (query) => (await worker.fetch(`/api/markets/usd?format=csv&${query}`)).headers;
  expect(Object.fromEntries(await headersOf(""))).toMatchObject({
    "tidemark-partial": "collateral_value;days=2",
    "access-control-expose-headers": expect.stringMatching(/Tidemark-Through.*Tidemark-Partial/),
  });
  expect((await headersOf("to=2025-11-07")).has("Tidemark-Partial")).toBe(false);
  expect((await csv(worker, "columns=all")).at(-1).collateral_value_partial).toBe("true");

  const vaults = await csv(worker, "table=vaults&from=2025-11-09");
  expect(vaults.reduce((sum, row) => sum + Number(row.debt_share), 0)).toBeCloseTo(1, 12);
  const own = await csv(worker, `vault=${BROKEN}&from=2025-11-09`);
  expect([...own]).toEqual(vaults.filter(({ vault }) => vault === BROKEN));
  expect(own[0]).toMatchObject({ day: "2025-11-09", spot_price: "", under_collateralised: "" });
  expect((await worker.fetch("/api/markets/usd?interval=1h")).status).toBe(503);
});

test("hours use the same formulas as days, and come in pages", async () => {
  const worker = await usdMarket();
  const range = "interval=1h&from=2025-11-07&to=2025-11-08";
  const { hourly, vaults, next, freshness } = await market(worker, range);
  expect([hourly.length, hourly[0].ts, hourly.at(-1).ts, next]).toEqual([
    48,
    "2025-11-07T00:00:00Z",
    "2025-11-08T23:00:00Z",
    null,
  ]);
  expect(freshness).toMatchObject({ complete: true, stale: false });
  const days = await market(worker, "from=2025-11-08&to=2025-11-08");
  expect(figures(hourly.at(-1))).toEqual(figures(days.daily[0]));
  expect(figures(vaults[BROKEN].at(-1))).toEqual(figures(days.vaults[BROKEN][0]));
  const [point] = (await worker.json("/v1/series/usd.pool.expected_liquidity?from=2025-11-07&limit=1")).points;
  expect(hourly[0]).toMatchObject({ block: point.block, tvl: Number(point.value) });

  const first = await worker.fetch(`/api/markets/usd?${range}&limit=30`);
  const second = await market(worker, /<\?(.*)>/.exec(first.headers.get("Link"))[1]);
  expect([...(await first.json()).hourly, ...second.hourly]).toEqual(hourly);
  expect(second.next).toBeNull();

  expect((await csv(worker, range)).map(({ tvl }) => Number(tvl))).toEqual(hourly.map(({ tvl }) => tvl));
  expect(await csv(worker, `${range}&table=vaults`)).toHaveLength(48 * 4);
  worker.d1.reset();
  expect((await market(worker, "interval=1h")).hourly).toHaveLength(7 * 24);
  expect(worker.d1.rowsRead).toBeLessThan(4 * 7 * 24);
});

test("on a finer grid an hour is its last point", async () => {
  const worker = await usdMarket({ since: "2025-11-09T09:00:00Z", interval: "20m" });
  const { hourly } = await market(worker, "interval=1h");
  expect(hourly.map(({ ts }) => ts.slice(11, 16))).toEqual(["09:40", "10:40", "11:40", "12:00"]);
});

test("a CSV is never cut short unasked, and bad parameters are named", { tags: "slow" }, async () => {
  const worker = await usdMarket({ since: "2025-08-01" });
  const refusal = async (query) => (await market(worker, query)).error.message;
  expect(await refusal("interval=1h&from=2025-08-01&format=csv")).toMatch(/^to: a CSV holds 2208 hours/);
  expect(await csv(worker, "interval=1h&from=2025-08-01&limit=5")).toHaveLength(5);
  expect(await refusal("interval=5m")).toMatch(/^interval:/);
  expect(await refusal("to=2025-02-30")).toMatch(/^to: expected an ISO date/);
  expect(await refusal("from=2025-11-02&to=2025-11-01")).toMatch(/^to: expected a time at or after/);
  expect(await refusal("vault=constructor")).toBe("unknown vault constructor");
});

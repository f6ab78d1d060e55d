import { sumBy } from "es-toolkit";
import { worstMark } from "../../core/freshness.ts";
import { subtract } from "../../core/ranges.ts";
import { DAY, isoDay, isoTime } from "../../core/time.ts";
import { type FailuresFile, failuresFileName } from "../../exports/files/failures-file.ts";
import type { FileSet, Views } from "../../exports/files/file-set.ts";
import { bucketsTouching, countPoints } from "../../sync/grid/grid.ts";
import type { GridView } from "../../sync/grid/grid-view.ts";
import type { MarketFile } from "./analytics.ts";
import { marketRecipe } from "./market-file.ts";
import { describeMarket, OVERVIEW_FILE, summarise } from "./overview.ts";
import type { Chain, Market, Registry } from "./registry.ts";
import { seriesOf } from "./series.ts";

/** As the Python indexer writes `meta.json`. Before 3.11, Python does not read a time that ends in `Z`. */
const LAYOUT = { indent: 1, utc: "+00:00" };

const instantOf = (time: number): string => isoTime(time).replace("Z", LAYOUT.utc);

function describeSeries(market: Market, grid: GridView) {
  const calls = new Map(grid.source.series.map(({ id, call }) => [id, call]));
  return seriesOf(market).map(({ entity, metric, config }) => ({
    series_id: config.id,
    market_id: market.id,
    entity_type: entity.type,
    entity_id: entity.id,
    metric,
    unit: config.unit,
    description: config.description,
    contract: config.address,
    call: calls.get(config.id),
  }));
}

function chainHealth({ chainId }: Chain, grid: GridView, failures: FailuresFile) {
  const { interval } = grid.source;
  const { stored, missing, lost } = grid.syncStatus().coverage;
  const [first, last] = [stored[0], stored.at(-1)];
  if (!first || !last) return [];
  const days = countPoints(
    bucketsTouching(
      stored.map(([from, to]) => [from, to - interval + 1]),
      DAY,
    ),
    DAY,
  );
  const snapshots = countPoints(stored, interval);
  return {
    chainId,
    firstDay: isoDay(first[0]),
    lastDay: isoDay(last[1] - interval),
    days,
    // By points, not days: one sample in 24 is not full coverage.
    coverage: snapshots / (snapshots + countPoints(missing, interval) + countPoints(lost, interval)),
    snapshots,
    failedCalls: sumBy(failures.series, ({ points }) => points),
    maxBlockLagSeconds: failures.maxBlockLagSeconds,
  };
}

function revertingSeries(grid: GridView, failures: FailuresFile) {
  const { interval, series } = grid.source;
  return failures.series.map(({ id, points, ranges }) => {
    const { stored } = grid.syncStatus({ series: series.filter((one) => one.id === id) }).coverage;
    const observed = subtract(stored, ranges);
    const end = observed.at(-1)?.[1];
    return {
      series_id: id,
      observations: countPoints(observed, interval),
      reverted: points,
      lastObserved: end === undefined ? null : instantOf(end - interval),
    };
  });
}

/** `meta.json`, and the summary of all markets that spares the dashboard's first page their whole histories. */
export function metaFile({ chains, markets }: Registry): FileSet {
  const catalogue = (views: Views) => ({
    markets: markets.map((market) => describeMarket(market, chains.find(({ id }) => id === market.chain) as Chain)),
    series: markets.flatMap((market) => describeSeries(market, views.grid(market.chain))),
  });
  const mark = (views: Views) => worstMark(chains.map(({ id }) => views.source(id).mark()));
  return {
    files: [
      // In this format `freshness` is each chain's time.
      { name: "meta", freshnessField: "tidemark", layout: LAYOUT, mark },
      { name: OVERVIEW_FILE, mark },
    ],
    sources: chains.map(({ id }) => id),
    recipe: (views) => [
      catalogue(views),
      chains.map(({ id }) => views.source(id).syncStatus.coverage),
      markets.map((market) => marketRecipe(market, views)),
    ],
    async build(context) {
      const perChain = await Promise.all(
        chains.map(async (chain) => {
          const failures = await context.read<FailuresFile>(failuresFileName(chain.id));
          return { chain, failures, grid: context.grid(chain.id) };
        }),
      );
      const tidemarks = perChain.flatMap(({ chain, grid }) => {
        const { through } = grid.syncStatus();
        return through === null ? [] : [[chain.chainId, instantOf(through)]];
      });
      const health = {
        chains: perChain
          .flatMap(({ chain, grid, failures }) => chainHealth(chain, grid, failures))
          .sort((a, b) => a.chainId - b.chainId),
        reverting: perChain
          .flatMap(({ grid, failures }) => revertingSeries(grid, failures))
          .sort((a, b) => b.reverted - a.reverted || (a.series_id < b.series_id ? -1 : 1)),
      };
      const described = catalogue(context);
      const summaries = [];
      // In turn, since a market's file is megabytes.
      for (const market of described.markets) {
        summaries.push({ ...market, ...summarise(await context.read<MarketFile>(market.id)) });
      }
      return {
        meta: { resolution: "1d", freshness: Object.fromEntries(tidemarks), health, ...described },
        [OVERVIEW_FILE]: { markets: summaries },
      };
    },
  };
}

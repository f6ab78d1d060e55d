import { mapValues } from "es-toolkit";
import { DAY, isoDay } from "../../core/time.ts";
import { mergeDays } from "../../exports/files/daily.ts";
import type { FileSet, Views } from "../../exports/files/file-set.ts";
import { bucketsTouching } from "../../sync/grid/grid.ts";
import { analyticsOf, type MarketFile } from "./analytics.ts";
import { columnsFileOf, toColumns } from "./columns.ts";
import { MarketView } from "./market-view.ts";
import { MARKET_COLUMNS, VAULT_COLUMNS } from "./metrics.ts";
import type { Market } from "./registry.ts";

const seriesIn = (market: Market, views: Views) => new MarketView(views.grid(market.chain), market).series;

/** With the columns, so that a release which adds one gives it to the old days too. */
export const marketRecipe = (market: Market, views: Views): unknown => [
  views.grid(market.chain).recipeOf(seriesIn(market, views)),
  MARKET_COLUMNS,
  VAULT_COLUMNS,
];

export function marketFile(market: Market): FileSet {
  const mark = (views: Views) => views.grid(market.chain).mark({ series: seriesIn(market, views) });
  return {
    files: [market.id, columnsFileOf(market.id)].map((name) => ({ name, mark })),
    sources: [market.chain],
    recipe: (views) => marketRecipe(market, views),
    async build(context) {
      const days = bucketsTouching(context.changed(market.chain), DAY);
      const previous = await context.previous<MarketFile>(market.id);
      const view = new MarketView(context.grid(market.chain), market);
      const fresh = await view.rows(days, DAY, ({ ts }) => ({ day: isoDay(ts) }));

      const daily = mergeDays(previous?.daily ?? [], days, fresh.market);
      const vaults = mapValues(fresh.vaults, (rows, id) => mergeDays(previous?.vaults[id] ?? [], days, rows));
      const file: MarketFile = { market: market.id, daily, vaults, analytics: analyticsOf(daily, vaults) };
      return { [market.id]: file, [columnsFileOf(market.id)]: toColumns(file) };
    },
  };
}

import { bucketsTouching } from "../../engine/grid/grid.ts";
import { DAY, isoDay } from "../../engine/time.ts";
import { mergeDays } from "../../exports/daily.ts";
import type { FileSet, Views } from "../../exports/file-set.ts";
import { MarketView } from "./market-view.ts";
import type { MarketFigures, VaultFigures } from "./metrics.ts";
import type { Market } from "./registry.ts";

export interface MarketFile {
  market: string;
  daily: ({ day: string } & MarketFigures)[];
  vaults: Record<string, ({ day: string } & VaultFigures)[]>;
}

/** A day's row is the entity's whole last row of that day: a null in it is not filled from an earlier hour. */
export function marketFile(market: Market): FileSet {
  const seriesOf = (views: Views) => new MarketView(views.grid(market.chain), market).allSeries;
  return {
    files: [{ name: market.id, mark: (views) => views.grid(market.chain).mark({ series: seriesOf(views) }) }],
    sources: [market.chain],
    recipe: (views) => views.grid(market.chain).recipeOf(seriesOf(views)),
    async build(context) {
      const grid = context.grid(market.chain);
      const view = new MarketView(grid, market);
      const days = bucketsTouching(context.changed(market.chain), DAY);
      const previous = await context.previous<MarketFile>(market.id);
      const [own = [], ...ofVaults] = await grid.closingPoints([view.ownSeries, ...view.vaultSeries], days, DAY);

      const daily = own.map((point) => ({ day: isoDay(point.ts), ...view.marketAt(point) }));
      const vaults = market.vaults.map(({ id }, index) => {
        const rows = (ofVaults[index] ?? []).map((point) => ({ day: isoDay(point.ts), ...view.vaultAt(id, point) }));
        return [id, mergeDays(previous?.vaults[id] ?? [], days, rows)];
      });
      const file: MarketFile = {
        market: market.id,
        daily: mergeDays(previous?.daily ?? [], days, daily),
        vaults: Object.fromEntries(vaults),
      };
      return { [market.id]: file };
    },
  };
}

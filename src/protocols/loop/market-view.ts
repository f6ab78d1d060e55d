import type { GridView } from "../../engine/grid/grid-view.ts";
import type { Point } from "../../engine/grid/point-table.ts";
import { scaled } from "../../engine/grid/reading.ts";
import type { Series } from "../../engine/grid/series.ts";
import { type MarketFigures, marketFigures, type Read, type VaultFigures, vaultFigures } from "./metrics.ts";
import type { Market } from "./registry.ts";
import { type Entity, entitiesOf } from "./series.ts";

type SeriesByMetric = ReadonlyMap<string, Series>;

/** Turns a chain's stored points into one market's figures. */
export class MarketView {
  readonly #grid: GridView;
  readonly #pool: SeriesByMetric;
  readonly #staking: SeriesByMetric;
  readonly #vaults: ReadonlyMap<string, SeriesByMetric>;

  constructor(grid: GridView, market: Market) {
    const byId = new Map(grid.source.series.map((series) => [series.id, series]));
    const resolve = (entity: Entity | null): SeriesByMetric =>
      new Map(
        Object.entries(entity?.series ?? {}).map(([metric, config]) => [metric, byId.get(config?.id ?? "") as Series]),
      );
    const { pool, staking, vaults } = entitiesOf(market);
    this.#grid = grid;
    this.#pool = resolve(pool);
    this.#staking = resolve(staking);
    this.#vaults = new Map(vaults.map((vault) => [vault.id, resolve(vault)]));
  }

  /** The market has a row wherever one of these has a reading. */
  get ownSeries(): Series[] {
    return [...this.#pool.values(), ...this.#staking.values()];
  }

  /** By vault, in registry order. */
  get vaultSeries(): Series[][] {
    return [...this.#vaults.values()].map((series) => [...series.values()]);
  }

  get allSeries(): Series[] {
    return [...this.ownSeries, ...this.vaultSeries.flat()];
  }

  marketAt(point: Point): MarketFigures {
    const vaults = [...this.#vaults.keys()].map((id) => this.vaultAt(id, point));
    return marketFigures(this.#reader(this.#pool, point), this.#reader(this.#staking, point), vaults);
  }

  vaultAt(id: string, point: Point): VaultFigures {
    return vaultFigures(this.#reader(this.#vaults.get(id), point));
  }

  #reader(entity: SeriesByMetric | undefined, point: Point): Read {
    return (metric) => {
      const series = entity?.get(metric);
      const exact = series ? scaled(this.#grid.readingAt(point, series), series.decimals) : null;
      return exact === null ? null : Number(exact);
    };
  }
}

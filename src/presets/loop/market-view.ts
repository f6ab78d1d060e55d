import { memoize } from "es-toolkit";
import type { Ranges } from "../../core/ranges.ts";
import type { GridView } from "../../sync/grid/grid-view.ts";
import type { Point } from "../../sync/grid/point-table.ts";
import { rawOf } from "../../sync/grid/reading.ts";
import type { Series } from "../../sync/grid/series.ts";
import { marketFigures, type Read, vaultFigures } from "./metrics.ts";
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

  get series(): Series[] {
    return this.#subjects().flat();
  }

  /**
   * The market's and each vault's row for every period within the ranges, beginning with what `place` makes of its
   * point. It is the entity's whole last row of the period: a null in it is not filled from an earlier point.
   */
  async rows<Place>(within: Ranges, period: number, place: (point: Point) => Place) {
    const [own = [], ...ofVaults] = await this.#grid.closingPoints(this.#subjects(), within, period);
    // A point is in a row of the market and of each vault, and a vault's figures are in the market's totals too.
    const placeOf = memoize(place);
    const vaults = [...this.#vaults].map(([id, series]) => ({
      id,
      series: [...series.values()],
      figuresAt: memoize((point: Point) => vaultFigures(this.#reader(series, point))),
    }));
    const marketAt = (point: Point) => {
      const existing = vaults.filter(({ series }) => series.some((one) => this.#grid.isActive(one, point.block)));
      const figures = existing.map(({ figuresAt }) => figuresAt(point));
      return marketFigures(this.#reader(this.#pool, point), this.#reader(this.#staking, point), figures);
    };
    const rowsOf = <Figures>(points: readonly Point[], figuresAt: (point: Point) => Figures) =>
      points.map((point) => Object.assign({}, placeOf(point), figuresAt(point)));
    return {
      market: rowsOf(own, marketAt),
      vaults: Object.fromEntries(vaults.map(({ id, figuresAt }, at) => [id, rowsOf(ofVaults[at] ?? [], figuresAt)])),
    };
  }

  /** The market's own series, then each vault's. An entity has a row wherever one of its series has a reading. */
  #subjects(): Series[][] {
    const vaults = [...this.#vaults.values()].map((series) => [...series.values()]);
    return [[...this.#pool.values(), ...this.#staking.values()], ...vaults];
  }

  #reader(entity: SeriesByMetric, point: Point): Read {
    return (metric) => {
      const series = entity.get(metric);
      const raw = series ? rawOf(this.#grid.readingAt(point, series)) : null;
      // Rounded once, from the exact decimal.
      return raw === null ? null : Number(`${raw}e-${series?.decimals}`);
    };
  }
}

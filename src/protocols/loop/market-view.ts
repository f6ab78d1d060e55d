import type { GridView } from "../../engine/grid/grid-view.ts";
import type { Point } from "../../engine/grid/point-table.ts";
import { scaled } from "../../engine/grid/reading.ts";
import type { Series } from "../../engine/grid/series.ts";
import type { Ranges } from "../../engine/ranges.ts";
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
    const vaults = [...this.#vaults].map(([id, vault], index) => {
      const points = ofVaults[index] ?? [];
      return [id, points.map((point) => ({ ...place(point), ...vaultFigures(this.#reader(vault, point)) }))] as const;
    });
    return {
      market: own.map((point) => ({ ...place(point), ...this.#marketAt(point) })),
      vaults: Object.fromEntries(vaults),
    };
  }

  /** The market's own series, then each vault's. An entity has a row wherever one of its series has a reading. */
  #subjects(): Series[][] {
    const vaults = [...this.#vaults.values()].map((series) => [...series.values()]);
    return [[...this.#pool.values(), ...this.#staking.values()], ...vaults];
  }

  #marketAt(point: Point) {
    const vaults = [...this.#vaults.values()]
      .filter((vault) => vault.values().some((series) => this.#grid.isActive(series, point.block)))
      .map((vault) => vaultFigures(this.#reader(vault, point)));
    return marketFigures(this.#reader(this.#pool, point), this.#reader(this.#staking, point), vaults);
  }

  #reader(entity: SeriesByMetric, point: Point): Read {
    return (metric) => {
      const series = entity.get(metric);
      const exact = series ? scaled(this.#grid.readingAt(point, series), series.decimals) : null;
      return exact === null ? null : Number(exact);
    };
  }
}

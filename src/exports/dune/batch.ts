import { between, contains, intersect, type Ranges, subtract, union } from "../../core/ranges.ts";
import { isoTime } from "../../core/time.ts";
import { newestFirst, pointsWithin, rangesOf } from "../../sync/grid/grid.ts";
import type { GridView } from "../../sync/grid/grid-view.ts";
import { isValue, rawOf, scaled, statusOf } from "../../sync/grid/reading.ts";
import type { Series } from "../../sync/grid/series.ts";
import type { DuneLayout, Row } from "./layout.ts";
import { addTimes, type BySeries, type Ledger } from "./ledger.ts";

/** The rows of one insert. Each insert costs a credit, so it gathers from every source until it is full. */
export class Batch {
  readonly rows: Row[] = [];
  /** What is still owed once Dune has confirmed the rows. */
  readonly owed: BySeries;
  /** A value that Dune holds has been read again as a failure, which the table has no way to say. */
  retracts = false;
  queries = 0;

  readonly #ledger: Ledger;
  readonly #layout: DuneLayout;
  readonly #ingestedAt: string;

  /** `ingestedAt` is taken before anything is read, so that a later reading never bears an earlier time. */
  constructor(ledger: Ledger, layout: DuneLayout, ingestedAt: number) {
    this.#ledger = ledger;
    this.#layout = layout;
    this.#ingestedAt = isoTime(ingestedAt);
    this.owed = new Map(ledger.owed);
  }

  async fill(grids: readonly GridView[], maxRows: number, maxQueries: number): Promise<void> {
    for (const grid of grids) {
      while (this.queries < maxQueries) {
        const owing = grid.source.series.filter(({ id }) => this.owed.get(id)?.length);
        const room = maxRows - this.rows.length;
        if (owing.length === 0 || (room < owing.length && this.rows.length > 0)) break;
        await this.#read(grid, owing.slice(0, room), Math.max(1, Math.floor(room / owing.length)));
      }
    }
  }

  /** History that is yet to be read is passed in one query. Its commits will have it owed again. */
  async #holeBefore({ table, source }: GridView, ts: number): Promise<Ranges> {
    this.queries += 1;
    const row = await table.newest(ts);
    return between(row ? row.ts + source.interval : 0, ts);
  }

  /** Newest first, so that current values are on Dune while history follows. */
  async #read(grid: GridView, owing: readonly Series[], maxPoints: number): Promise<void> {
    const { interval } = grid.source;
    const debts = owing.map(({ id }) => pointsWithin(this.owed.get(id) ?? [], interval));
    const times = newestFirst(union(...debts), interval)
      .take(maxPoints)
      .toArray();
    const points = await grid.table.at(
      times,
      owing.map(({ key }) => key),
    );
    this.queries += 1;

    const oldest = times.at(-1);
    const hole = points.length === 0 && oldest !== undefined ? await this.#holeBefore(grid, oldest) : [];
    const read = union(rangesOf(times, interval), hole);
    const instants = points.map(({ ts }) => isoTime(ts));
    const valuesOnly = !("status" in this.#layout.observations.columns);
    owing.forEach((series, index) => {
      const due = intersect(debts[index] ?? [], read);
      const labels = this.#layout.labelsOf(series);
      const valued: number[] = [];
      points.forEach((point, place) => {
        const reading = grid.readingAt(point, series);
        if (reading === undefined || !contains(due, point.ts)) return;
        if (valuesOnly && !isValue(reading)) {
          this.retracts ||= contains(this.#ledger.valued.get(series.id) ?? [], point.ts);
          return;
        }
        valued.push(point.ts);
        this.rows.push({
          ts: instants[place] as string,
          block_number: point.block,
          status: statusOf(reading),
          value: scaled(reading, series.decimals),
          raw_value: rawOf(reading),
          ingested_at: this.#ingestedAt,
          ...labels,
        });
      });
      // Entered before they are sent, as an insert without a verdict may have landed.
      if (valuesOnly) addTimes(this.#ledger.valued, series.id, rangesOf(valued, interval));
      this.owed.set(series.id, subtract(debts[index] ?? [], read));
    });
  }
}

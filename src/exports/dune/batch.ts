import { between, contains, intersect, type Ranges, subtract, union } from "../../core/ranges.ts";
import { isoTime } from "../../core/time.ts";
import { newestFirst, pointsWithin, rangesOf } from "../../sync/grid/grid.ts";
import type { GridView } from "../../sync/grid/grid-view.ts";
import { MAX_KEYS_TO_EXTRACT } from "../../sync/grid/point-table.ts";
import { isValue, rawOf, scaled, statusOf } from "../../sync/grid/reading.ts";
import type { Series } from "../../sync/grid/series.ts";
import { addTimes, type BySeries, type ExportState } from "./export-state.ts";
import type { DuneLayout, Row } from "./layout.ts";

/** Some 16 MB of rows. */
const MAX_READINGS_PER_READ = 400_000;

/** With many series pending, a read takes whole rows, which also hold the readings of all other series. */
function maxPointsPerRead({ source }: GridView, pending: readonly Series[]): number {
  return MAX_READINGS_PER_READ / (pending.length > MAX_KEYS_TO_EXTRACT ? source.series : pending).length;
}

/** The rows of one insert. Each insert costs a credit, so it gathers from every source until it is full. */
export class Batch {
  readonly rows: Row[] = [];
  /** What will still be pending once Dune has confirmed the rows. */
  readonly pending: BySeries;
  /** A value that Dune holds has been read again as a failure, which the table has no way to say. */
  retracts = false;
  queries = 0;

  readonly #state: ExportState;
  readonly #layout: DuneLayout;
  readonly #ingestedAt: string;

  /** `ingestedAt` is taken before anything is read, so that a later reading never bears an earlier time. */
  constructor(state: ExportState, layout: DuneLayout, ingestedAt: number) {
    this.#state = state;
    this.#layout = layout;
    this.#ingestedAt = isoTime(ingestedAt);
    this.pending = new Map(state.pending);
  }

  async fill(grids: readonly GridView[], maxRows: number, maxQueries: number): Promise<void> {
    for (const grid of grids) {
      while (this.queries < maxQueries) {
        const pendingSeries = grid.source.series.filter(({ id }) => this.pending.get(id)?.length);
        const room = maxRows - this.rows.length;
        if (pendingSeries.length === 0 || (room < pendingSeries.length && this.rows.length > 0)) break;
        const maxPoints = Math.min(room / pendingSeries.length, maxPointsPerRead(grid, pendingSeries));
        await this.#read(grid, pendingSeries.slice(0, room), Math.max(1, Math.floor(maxPoints)));
      }
    }
  }

  /** History that is yet to be read is passed in one query. The commits that store it make it pending again. */
  async #holeBefore({ table, source }: GridView, ts: number): Promise<Ranges> {
    this.queries += 1;
    const row = await table.newest(ts);
    return between(row ? row.ts + source.interval : 0, ts);
  }

  /** Newest first, so that current values are on Dune while history follows. */
  async #read(grid: GridView, pendingSeries: readonly Series[], maxPoints: number): Promise<void> {
    const { interval } = grid.source;
    const pendingTimes = pendingSeries.map(({ id }) => pointsWithin(this.pending.get(id) ?? [], interval));
    const times = newestFirst(union(...pendingTimes), interval)
      .take(maxPoints)
      .toArray();
    const points = await grid.table.at(
      times,
      pendingSeries.map(({ key }) => key),
    );
    this.queries += 1;

    const oldest = times.at(-1);
    const hole = points.length === 0 && oldest !== undefined ? await this.#holeBefore(grid, oldest) : [];
    const read = union(rangesOf(times, interval), hole);
    const instants = points.map(({ ts }) => isoTime(ts));
    const valuesOnly = !("status" in this.#layout.observations.columns);
    pendingSeries.forEach((series, index) => {
      const due = intersect(pendingTimes[index] ?? [], read);
      const labels = this.#layout.labelsOf(series);
      const valued: number[] = [];
      points.forEach((point, place) => {
        const reading = grid.readingAt(point, series);
        if (reading === undefined || !contains(due, point.ts)) return;
        if (valuesOnly && !isValue(reading)) {
          this.retracts ||= contains(this.#state.valued.get(series.id) ?? [], point.ts);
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
      if (valuesOnly) addTimes(this.#state.valued, series.id, rangesOf(valued, interval));
      this.pending.set(series.id, subtract(pendingTimes[index] ?? [], read));
    });
  }
}

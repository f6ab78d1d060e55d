import { contains, intersect, subtract, union } from "../../core/ranges.ts";
import { isoTime } from "../../core/time.ts";
import { rangesOf, takePoints } from "../../sync/grid/grid.ts";
import { MAX_KEYS_TO_EXTRACT } from "../../sync/grid/point-table.ts";
import type { AnySeries } from "../../sync/series/model.ts";
import type { SeriesReader } from "../../sync/series/reader.ts";
import { describeSample } from "../../sync/series/values.ts";
import { addTimes, type BySeries, type ExportState } from "./export-state.ts";
import { type DuneLayout, NOT_APPLICABLE, type Row } from "./layout.ts";

/** Some 16 MB of rows. */
const MAX_READINGS_PER_READ = 400_000;

/** With many series pending, a read takes whole rows, which also hold the readings of all other series. */
function maxPointsPerRead(group: readonly AnySeries[], pending: readonly AnySeries[]): number {
  return MAX_READINGS_PER_READ / (pending.length > MAX_KEYS_TO_EXTRACT ? group : pending).length;
}

/** Series that are read together. */
const groupOf = ({ kind, interval, sources }: AnySeries): string =>
  [kind, interval, ...sources.map(({ id }) => id)].join();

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

  async fill(reader: SeriesReader, series: readonly AnySeries[], maxRows: number, maxQueries: number): Promise<void> {
    for (const group of Map.groupBy(series, groupOf).values()) {
      while (this.queries < maxQueries) {
        const pendingSeries = group.filter(({ id }) => this.pending.get(id)?.length);
        const room = maxRows - this.rows.length;
        if (pendingSeries.length === 0 || (room < pendingSeries.length && this.rows.length > 0)) break;
        const maxPoints = Math.min(room / pendingSeries.length, maxPointsPerRead(group, pendingSeries));
        await this.#read(reader, pendingSeries.slice(0, room), Math.max(1, Math.floor(maxPoints)));
      }
    }
  }

  /** Newest first, so that current values are on Dune while history follows. */
  async #read(reader: SeriesReader, pendingSeries: readonly AnySeries[], maxPoints: number): Promise<void> {
    const [{ interval, sources }] = pendingSeries as [AnySeries];
    const pendingOf = ({ id }: AnySeries) => this.pending.get(id) ?? [];
    const times = takePoints(union(pendingSeries.flatMap(pendingOf)), interval, maxPoints, true);
    const columns = await reader.read(pendingSeries, (series) => intersect(pendingOf(series), times));
    this.queries += sources.length;

    const valuesOnly = !("status" in this.#layout.observations.columns);
    pendingSeries.forEach((series, index) => {
      const labels = this.#layout.labelsOf(series);
      const valued: number[] = [];
      for (const sample of columns[index]?.toReversed() ?? []) {
        const { ts, block, status, raw, value } = describeSample(sample, series);
        if (valuesOnly && value === null) {
          this.retracts ||= contains(this.#state.valued.get(series.id) ?? [], sample.ts);
          continue;
        }
        valued.push(sample.ts);
        // Dune cannot alter a table, and these columns were made for sampled series, to take no null.
        const required = { block_number: block ?? 0, raw_value: raw ?? (valuesOnly ? NOT_APPLICABLE : null) };
        this.rows.push({ ts, status, value, ...required, ingested_at: this.#ingestedAt, ...labels });
      }
      // Entered before they are sent, as an insert without a verdict may have landed.
      if (valuesOnly) addTimes(this.#state.valued, series.id, rangesOf(valued, interval));
      this.pending.set(series.id, subtract(pendingOf(series), times));
    });
  }
}

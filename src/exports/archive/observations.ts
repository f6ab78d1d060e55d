// The table `observations`: the final points of every series, in long form.
import { chunk, uniq } from "es-toolkit";
import { digest } from "../../core/digest.ts";
import { letRequestsIn } from "../../core/pause.ts";
import { between, contains, intersect, type Range, type Ranges, subtract, union } from "../../core/ranges.ts";
import { DAY, NEVER } from "../../core/time.ts";
import type { CycleContext } from "../../runtime/cycle.ts";
import type { SourceView } from "../../runtime/source-view.ts";
import type { ListingNote } from "../../store/archive/manifest.ts";
import type { Cells } from "../../store/archive/parquet.ts";
import { type ArchiveTable, DamagedFileError, type Piece, TableArchive } from "../../store/archive/table-archive.ts";
import { type LogCursor, readLog } from "../../store/commit-log.ts";
import type { SeriesCatalogue } from "../../sync/series/catalogue.ts";
import type { AnySeries, Sample } from "../../sync/series/model.ts";
import { SeriesReader } from "../../sync/series/reader.ts";
import { pointStatus, rawText, valueNumber, valueText } from "../../sync/series/values.ts";

export const OBSERVATIONS: ArchiveTable = {
  name: "observations",
  columns: [
    { name: "series_id", type: "text" },
    { name: "ts", type: "time" },
    { name: "source", type: "text", optional: true },
    { name: "block", type: "integer", optional: true },
    { name: "status", type: "text" },
    { name: "raw", type: "text", optional: true },
    { name: "value", type: "real", optional: true },
    { name: "value_text", type: "text", optional: true },
  ],
  position: "ts",
  time: (row) => row[1] as number,
};

function toCells(series: AnySeries, { ts, block, reading }: Sample): Cells {
  const values = [rawText(reading), valueNumber(reading, series), valueText(reading, series)];
  return [series.id, ts, series.source, block, pointStatus(reading), ...values];
}

/** By the source whose files hold them. A derived series goes with a private source, if it draws on any. */
export function seriesByOwner(catalogue: SeriesCatalogue): Map<string, AnySeries[]> {
  const owner = ({ sources }: AnySeries) => (sources.find((source) => source.private) ?? sources[0])?.id as string;
  return Map.groupBy(catalogue.values(), owner);
}

const sourceIds = (series: readonly AnySeries[]) => uniq(series.flatMap(({ sources }) => sources.map(({ id }) => id)));

interface Note extends ListingNote {
  /** A hash of all that the points depend on, besides what commits change. */
  recipe: string;
  cursor: LogCursor;
  /** The times that have changed since they were archived, or are not final yet. */
  todo: Ranges;
  /** Those of them whose archived rows are of another recipe. */
  outdated: Ranges;
}

/** Beyond this many commits, reading the points is cheaper than reading the log. */
const MAX_COMMITS = 2_000;
/** The memory that a point takes as a sample and as a row together. */
const BYTES_PER_POINT = 400;
/** Encoding these takes some 25 ms. */
const ROWS_BETWEEN_PAUSES = 5_000;
/** Changes that lie closer together than this are written as one. */
const MAX_GAP = 31 * DAY;

/** What an alarm may still do. Each read of the database or the manifest takes one turn. */
export interface Turns {
  spend(): boolean;
}

/** Brings one source's `observations` up to date with its series. */
export class ObservationsWriter {
  readonly #archive: TableArchive<Note>;
  readonly #series: readonly AnySeries[];
  readonly #reader: SeriesReader;
  readonly #views: readonly SourceView[];
  readonly #maxPoints: number;
  #note: Note;

  static async open({ runtime, memory, budget }: CycleContext, owner: string, series: readonly AnySeries[]) {
    const archive = await TableArchive.open<Note>(runtime.env.FILES, owner, OBSERVATIONS);
    const before = archive.note;
    const { commits, cursor } = await readLog(runtime.db, before?.cursor ?? null, MAX_COMMITS);
    const views = await runtime.views();
    const reader = new SeriesReader(runtime, views);
    const recipes = await Promise.all(series.map(async (one) => [one.source, await reader.recipe(one, memory)]));
    const recipe = await digest(recipes);

    const outdated = before?.recipe === recipe ? before.outdated : between(0, NEVER);
    const todo = union(outdated, before?.todo ?? [], ...series.map(reader.changes(commits)));
    // Files of an earlier recipe may draw on a private source that this one does not.
    const sources = uniq([...sourceIds(series), ...(before?.sources ?? [])]);
    const note = { recipe, cursor, todo, outdated, sources };
    return new ObservationsWriter(archive, series, reader, views, budget.bytes / BYTES_PER_POINT, note);
  }

  private constructor(
    archive: TableArchive<Note>,
    series: readonly AnySeries[],
    reader: SeriesReader,
    views: readonly SourceView[],
    maxPoints: number,
    note: Note,
  ) {
    this.#archive = archive;
    this.#series = series;
    this.#reader = reader;
    this.#views = views;
    this.#maxPoints = maxPoints;
    this.#note = note;
  }

  /** Writes as much as it can afford, and says whether that was all. */
  async write(turns: Turns): Promise<boolean> {
    try {
      await this.#archive.check();
      return await this.#write(turns);
    } catch (error) {
      if (!(error instanceof DamagedFileError)) throw error;
      const todo = union(this.#note.todo, [error.range]);
      await this.#archive.remove(error.range, { ...this.#note, todo, rebuilding: true });
      return false;
    }
  }

  async #write(turns: Turns): Promise<boolean> {
    const stored = this.#series.map((one) => this.#reader.coverage(one).stored);
    const final = this.#series.map((one, index) => intersect(stored[index] ?? [], between(0, this.#finalUntil(one))));
    const unsettled = union(...stored.map((times, index) => subtract(times, final[index] ?? [])));
    // Only times that have points, here or in the files, need writing.
    const relevant = union(...final, ...this.#archive.files.map(({ range }) => [range]));
    let work = intersect(this.#note.todo, relevant);
    const isRedo = this.#archive.files.length > 0;
    do {
      const [from, to] = firstRun(work);
      const note: Note = { ...this.#note };
      // The note is saved after the last piece has been pulled.
      const advance = (until: number) => {
        work = subtract(work, [[0, until]]);
        note.todo = union(work, unsettled);
        note.outdated = intersect(note.outdated, work);
        note.through = work[0]?.[0];
        note.rebuilding = isRedo && note.outdated.length > 0;
        if (note.outdated.length === 0) note.sources = sourceIds(this.#series);
      };
      advance(from);
      await this.#archive.write(from, this.#pieces([from, to], final, turns, advance), note);
      this.#note = note;
    } while (work.length > 0 && turns.spend());
    return work.length === 0;
  }

  /**
   * A grid stores only final points. A stream's sums are final once the blocks of their whole interval are, or once
   * the stream has ended.
   */
  #finalUntil({ sources, interval }: AnySeries): number {
    const own = this.#views.filter(({ source, syncStatus }) => sources.includes(source) && syncStatus.dueAt !== NEVER);
    const through = Math.min(NEVER, ...own.map(({ syncStatus: { finalThrough = NEVER } }) => finalThrough ?? 0));
    return through - (through % interval);
  }

  async *#pieces(range: Range, final: readonly Ranges[], turns: Turns, advance: (until: number) => void) {
    let [from, to] = range;
    while (from < to) {
      let until = to;
      while (until - from > 1 && this.#reader.cost(this.#series, between(from, until)) > this.#maxPoints) {
        until = from + Math.ceil((until - from) / 2);
      }
      const rows = await this.#rows([from, until], final);
      // An empty piece too tells how far the writing has come.
      for (const some of rows.length > 0 ? chunk(rows, ROWS_BETWEEN_PAUSES) : [[]]) {
        await letRequestsIn();
        yield { rows: some, until } satisfies Piece;
      }
      advance(until);
      from = until;
      if (!turns.spend()) return;
    }
  }

  async #rows(range: Range, final: readonly Ranges[]): Promise<Cells[]> {
    const finalTimes = new Map(this.#series.map(({ id }, index) => [id, final[index] ?? []]));
    const columns = await this.#reader.read(this.#series, ({ id }) => intersect(finalTimes.get(id) ?? [], [range]));
    const rows = this.#series.flatMap((one, index) => (columns[index] ?? []).map((sample) => toCells(one, sample)));
    // A restored database lacks points that upstream may no longer have, so those stay until they are read again.
    for (const times of subtract([range], this.#note.outdated)) {
      for await (const archived of this.#archive.read(times)) {
        const isLacking = ([id, ts]: Cells) => !contains(finalTimes.get(id as string) ?? [times], ts as number);
        rows.push(...archived.filter(isLacking));
      }
    }
    return rows.sort((a, b) => (a[1] as number) - (b[1] as number));
  }
}

function firstRun(work: Ranges): Range {
  const last = work.find(([, to], index) => (work[index + 1]?.[0] ?? Number.POSITIVE_INFINITY) - to > MAX_GAP);
  return [work[0]?.[0] ?? 0, last?.[1] ?? 0];
}

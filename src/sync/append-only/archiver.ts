// Copies one table's final rows to the archive, and deletes from the store those that `retain` no longer wants.
import { getTableColumns } from "drizzle-orm";
import type { PrunedRows } from "../../runtime/source.ts";
import type { ListingNote } from "../../store/archive/manifest.ts";
import type { Cells } from "../../store/archive/parquet.ts";
import { ALL_POSITIONS, DamagedFileError, type Piece, TableArchive } from "../../store/archive/table-archive.ts";
import type { Database } from "../../store/database.ts";
import { RowCache } from "../../store/row-cache.ts";
import type { Row } from "../../store/table.ts";
import { staged, type Write } from "../../store/write.ts";
import type { StreamStep } from "../stream/definition.ts";
import { readLimit } from "../stream/event-log.ts";
import type { Checkpoint, StreamState } from "../stream/state.ts";
import { type AppendOnlyState, type AppendOnlyTable, type Build, newBuild, type TableProgress } from "./model.ts";
import { isRetained } from "./progress.ts";
import { type TableReader, tableReader } from "./readers.ts";

interface Note extends ListingNote {
  build: string;
  until: number;
  /** The id in the rows' column `source`, from the key `labelledUntil` on. */
  source: string;
  labelledUntil?: number;
}

/** What is left to do: nothing, more than the step could afford, or a rebuild. */
export type Outcome = "done" | "more" | "rebuild";

/** Each file takes a few R2 operations, and sparse rows fill one for each month. */
const MAX_PIECES = 50;

export class TableArchiver<Event, State extends StreamState> {
  readonly #step: StreamStep<Event, State>;
  readonly #table: AppendOnlyTable;
  readonly #reader: TableReader;
  readonly #which: "live" | "staged";
  readonly #afford: () => boolean;
  readonly #db: Database;
  readonly #checkpoint: Checkpoint;
  readonly #state: AppendOnlyState;
  readonly #build: Build;
  #progress: TableProgress;

  /** While a rebuild is under way, it works on the staged tables. */
  constructor(step: StreamStep<Event, State>, table: AppendOnlyTable, afford: () => boolean) {
    const { state, definition, host } = step;
    this.#step = step;
    this.#table = table;
    this.#afford = afford;
    this.#reader = tableReader(table, definition.id);
    this.#which = state.rebuild ? "staged" : "live";
    this.#db = state.rebuild ? host.stagedDb(definition.projection?.tables ?? []) : step.db;
    this.#checkpoint = state.rebuild?.checkpoint ?? state;
    this.#state = state.appendOnly ?? { live: newBuild() };
    this.#build = this.#state[this.#which] as Build;
    this.#progress = this.#build.tables[table.name] ?? { until: 0 };
  }

  async run(): Promise<Outcome> {
    const { host, definition } = this.#step;
    const archive = await TableArchive.open<Note>(host.bucket, definition.id, this.#reader.archived);
    const { updated } = this.#progress;
    if (updated || (await this.#reader.isUpdated(this.#db))) {
      await archive.remove(ALL_POSITIONS, { ...this.#note(0), unlisted: true });
      if (!updated) await this.#commit({ ...this.#progress, updated: true }, this.#reader.forget(ALL_POSITIONS[1]));
      // The rows that have left the store are wanted back.
      return this.#progress.pruned ? "more" : "done";
    }
    try {
      const { note } = archive;
      if (this.#progress.until > 0) {
        if (note?.build !== this.#build.id || note.until < this.#progress.until) return await this.#startOver();
        await archive.check();
        if (!(await this.#relabel(archive, note))) return "more";
      }
      return (await this.#copy(archive)) && (await this.#prune(archive)) ? "done" : "more";
    } catch (error) {
      if (!(error instanceof DamagedFileError)) throw error;
      host.log.warn(error.message, { source: definition.id });
      await archive.remove(ALL_POSITIONS, { ...this.#note(0), rebuilding: true });
      return this.#startOver();
    }
  }

  /** The archive lacks rows that it was given, as after a restore to another build, or the loss of a file. */
  async #startOver(): Promise<Outcome> {
    if (this.#reader.isConsumed || this.#progress.pruned) return "rebuild";
    await this.#commit({ until: 0 });
    return "more";
  }

  #note(until: number): Note {
    return { build: this.#build.id, until, source: this.#step.definition.id };
  }

  /** After a source has been renamed. Says whether all rows have its new id. */
  async #relabel(archive: TableArchive<Note>, note: Note): Promise<boolean> {
    const { id } = this.#step.definition;
    const { sourceIndex } = this.#reader;
    if (sourceIndex < 0 || note.source === id) return true;
    const file = archive.files.find(({ range }) => range[0] >= (note.labelledUntil ?? 0));
    if (!file) return true;
    const [from, until] = file.range;
    async function* pieces(): AsyncGenerator<Piece> {
      for await (const rows of archive.read([from, until]))
        yield { rows: rows.map((row) => row.with(sourceIndex, id)), until };
    }
    await archive.write(from, pieces(), { ...note, labelledUntil: until });
    return false;
  }

  /** Says whether the archive now holds all that is final. */
  async #copy(archive: TableArchive<Note>): Promise<boolean> {
    const { state, budget } = this.#step;
    const [reader, db, afford] = [this.#reader, this.#db, this.#afford];
    const isStaged = this.#which === "staged";
    const from = this.#progress.until;
    const end = Math.max(from, Math.min(this.#checkpoint.cursor, state.finalized ?? Infinity) + 1);
    // The note is saved after the last piece has been pulled.
    const note = this.#note(from);
    // A restored database takes back rows that the archive had, and they are lacking until it has caught up.
    const isCatchingUp =
      state.cursor < (state.head ?? 0) && (archive.note?.rebuilding || (archive.note?.until ?? 0) > end);
    let [until, count] = [from, 0];
    async function* pieces(): AsyncGenerator<Piece> {
      for (let read = 0; until < end && (read === 0 || (read < MAX_PIECES && afford())); read++) {
        const piece = await reader.read(db, [until, end], readLimit(budget).events);
        const last = piece.rows.at(-1);
        [until, count] = [piece.until, count + piece.rows.length];
        if (last) Object.assign(note, { until, through: reader.archived.time(last) });
        yield { rows: piece.rows, until: until * reader.keysPerPosition };
      }
      // Positions without rows are not worth a commit, once the table has had one.
      if (count > 0 || from === 0 || until < end) note.until = until;
      note.rebuilding = until < end || isStaged || isCatchingUp;
      if (!note.rebuilding) delete note.through;
      // Whatever follows is of another build or branch.
      yield { rows: [], until: ALL_POSITIONS[1] };
    }
    await archive.write(from * reader.keysPerPosition, pieces(), note);
    if (note.until > from) await this.#commit({ ...this.#progress, until: note.until }, reader.forget(note.until));
    return until === end;
  }

  /** Deletes the very rows that it reads back from the archive. Says whether no more are old enough. */
  async #prune(archive: TableArchive<Note>): Promise<boolean> {
    const { state, budget } = this.#step;
    const reader = this.#reader;
    if (!isRetained(this.#table, state)) return true;
    const cutoff = (this.#checkpoint.through ?? 0) - (this.#table.retain as number);
    const range = [this.#progress.pruned?.before ?? 0, this.#progress.until];
    const [from = 0, to = 0] = range.map((position) => position * reader.keysPerPosition);
    let old: Cells[] = [];
    reading: for await (const rows of archive.read([from, to])) {
      for (const row of rows) {
        const previous = old.at(-1);
        if (!previous || reader.position(previous) !== reader.position(row)) {
          if ((reader.archived.time(row) ?? Infinity) >= cutoff) break reading;
          if (old.length >= readLimit(budget).events) {
            await this.#delete(old);
            if (!this.#afford()) return false;
            old = [];
          }
        }
        old.push(row);
      }
    }
    if (old.length > 0) await this.#delete(old);
    return true;
  }

  async #delete(old: readonly Cells[]): Promise<void> {
    const reader = this.#reader;
    const { table } = this.#table;
    const rows = old.map(reader.toRow);
    const cache = new RowCache(this.#db);
    for (const row of rows) cache.table(table).delete(row);
    this.#table.onPrune?.(rows, cache);
    const last = old.at(-1) as Cells;
    const greatest = greatestValues(this.#table, rows, this.#progress.pruned?.greatest);
    const pruned = { before: reader.position(last) + 1, through: reader.archived.time(last) as number, greatest };
    await this.#commit({ ...this.#progress, pruned, retain: this.#table.retain }, cache.writes());
    this.#step.host.count("rows_pruned", rows.length, { table: this.#table.name });
  }

  async #commit(progress: TableProgress, writes: Write[] = []): Promise<void> {
    const build = { ...this.#build, tables: { ...this.#build.tables, [this.#table.name]: progress } };
    const appendOnly = { ...this.#state, [this.#which]: build };
    await this.#step.commit({ appendOnly }, this.#which === "staged" ? staged(writes) : writes);
    this.#progress = progress;
  }
}

/** Of each field that holds whole numbers and is never null. */
function greatestValues({ table }: AppendOnlyTable, rows: readonly Row[], before: PrunedRows["greatest"] = {}) {
  const isWhole = ({ dataType, columnType }: { dataType: string; columnType: string }) =>
    ["integer", "bigint"].includes(dataType) || columnType === "SQLiteInteger";
  const fields = Object.entries(getTableColumns(table)).filter(([, column]) => column.notNull && isWhole(column));
  return Object.fromEntries(
    fields.map(([field]) => {
      const values = rows.map((row) => BigInt(row[field] as number));
      const greatest = values.reduce(
        (a: bigint, b: bigint) => (a > b ? a : b),
        BigInt(before[field] ?? (values[0] as bigint)),
      );
      return [field, String(greatest)];
    }),
  );
}

// The part of a log that lies in the archive. Rows are in order of their keys, which leave out the source's own part.
import { once } from "es-toolkit";
import { type Range, subtract } from "../../core/ranges.ts";
import { manifestKey } from "../../store/archive/manifest.ts";
import type { Cells } from "../../store/archive/parquet.ts";
import type { RowFormat } from "../../store/archive/row-format.ts";
import { ALL_POSITIONS, DamagedFileError, TableArchive } from "../../store/archive/table-archive.ts";
import type { Checkpoint, StreamState } from "./state.ts";

export interface EventFormat<Event> extends RowFormat<Event> {
  /** Of the table in the archive. */
  name: string;
  keyColumn: string;
  /** In Unix seconds. It chooses the row's partition. */
  time(cells: Cells): number | null;
}

/** How far the archive reaches. With it, a database that was restored can catch up without upstream. */
export type ArchiveNote = Checkpoint & Pick<StreamState, "coverage" | "lost"> & { identity: string };

/** Events in order, and the key up to which none is left out. */
export interface Slice<Event> {
  events: Event[];
  through: number;
}

export class ArchivedEvents<Event> {
  readonly format: EventFormat<Event>;
  readonly keyIndex: number;
  /** The manifest is read once, so this lasts for one step or request. */
  readonly open: () => Promise<TableArchive<ArchiveNote>>;
  readonly #manifestKey: string;
  readonly #base: number;
  /** The row group that was decoded last, from the key after `after` on. The next read mostly goes on in it. */
  #group: { file: string; after: number; rows: Cells[] } | undefined;

  /** @param base What the source adds to its keys in the store. */
  constructor(format: EventFormat<Event>, source: string, base: number, bucket: R2Bucket) {
    const { name, columns, keyColumn: position, time } = format;
    this.format = format;
    this.keyIndex = columns.findIndex((column) => column.name === position);
    this.#base = base;
    this.#manifestKey = manifestKey({ source, table: name });
    this.open = once(() =>
      TableArchive.open<ArchiveNote>(bucket, source, { name, columns, position, time }).catch((error) => {
        throw error instanceof SyntaxError ? this.#damagedManifest(ALL_POSITIONS) : error;
      }),
    );
  }

  toCells(event: Event): Cells {
    return this.#addToKey(this.format.toCells(event), -this.#base);
  }

  toEvent(cells: Cells): Event {
    return this.format.toRow(this.#addToKey(cells, this.#base));
  }

  /** As `open`, but it throws unless the manifest vouches for these keys. A lost one must not read as empty. */
  async covering(keys: Range): Promise<TableArchive<ArchiveNote>> {
    const archive = await this.open();
    const [uncovered] = subtract([keys], archive.covered);
    if (uncovered) throw this.#damagedManifest(uncovered);
    return archive;
  }

  /** Up to `limit` events after one key and up to another, all from one row group. */
  async read(after: number, through: number, limit: number): Promise<Slice<Event>> {
    const archive = await this.covering([after + 1, through + 1]);
    const file = archive.files.find(({ range }) => range[1] > after + 1);
    if (!file || file.range[0] > through) return { events: [], through };

    const key = (row: Cells | undefined) => row?.[this.keyIndex] as number;
    let group = this.#group;
    if (group?.file !== file.key || after < group.after || after >= key(group.rows.at(-1))) {
      const { value: rows } = await archive.read([after + 1, file.range[1]]).next();
      group = { file: file.key, after, rows };
      this.#group = group;
    }
    const start = group.rows.findIndex((row) => key(row) > after);
    const rows = group.rows.slice(start, start + limit);
    const events = rows.filter((row) => key(row) <= through).map((row) => this.toEvent(row));
    return { events, through: Math.min(through, key(rows.at(-1))) };
  }

  /** The newest event of these keys that passes the test. */
  async last(keys: Range, test: (event: Event) => boolean): Promise<Event | undefined> {
    for await (const rows of (await this.covering(keys)).read(keys, { descending: true })) {
      const found = rows.find((row) => test(this.toEvent(row)));
      if (found) return this.toEvent(found);
    }
    return undefined;
  }

  #addToKey(cells: Cells, amount: number): Cells {
    return amount === 0 ? cells : cells.with(this.keyIndex, (cells[this.keyIndex] as number) + amount);
  }

  #damagedManifest(range: Range): DamagedFileError {
    return new DamagedFileError({ key: this.#manifestKey, range });
  }
}

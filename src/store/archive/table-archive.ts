// One source's rows of one table, as Parquet files in R2 that are found by position.
import { difference, isEqual, partition, uniq } from "es-toolkit";
import { sha256 } from "hono/utils/crypto";
import { type Range, type Ranges, subtract, union } from "../../core/ranges.ts";
import { nowSeconds } from "../../core/time.ts";
import { deleteObjects, isReadable, listAll } from "../objects.ts";
import {
  type ArchivedFile,
  filesPrefix,
  keysOf,
  loadManifest,
  type Manifest,
  type ManifestName,
  type StoredManifest,
  saveManifest,
} from "./manifest.ts";
import { runToMerge } from "./merge.ts";
import { keysOfOthers } from "./ownership.ts";
import { type Cells, type Column, decodeParquet, ParquetEncoder } from "./parquet.ts";

export interface ArchiveTable {
  /** As `/archive/manifest.json` lists it. */
  name: string;
  columns: readonly Column[];
  /** The name of the integer or time column that the rows are in order of. */
  position: string;
  /** In Unix seconds. Its month is the row's partition. */
  time(row: Cells): number | null;
}

/** Every row from where the last piece ended up to the position `until`, in order. */
export interface Piece {
  rows: readonly Cells[];
  until: number;
}

export const ALL_POSITIONS: Range = [Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER];

/** A file is made and read in memory. It passes this size by one row group at most, or to end a position. */
const MAX_FILE_BYTES = 8_000_000;

/** For this long a replaced file still answers those who have read an earlier manifest. */
export const GRACE_SECONDS = 86_400;

/** A file is gone, or is not what was written. Removing `range` from the archive forgets it. */
export class DamagedFileError extends Error {
  override name = "DamagedFileError";
  readonly range: Range;

  constructor({ key, range }: Pick<ArchivedFile, "key" | "range">) {
    super(`The archive's file ${key} is missing or damaged.`);
    this.range = range;
  }
}

const overlaps = (a: Range, b: Range): boolean => a[0] < b[1] && b[0] < a[1];

const monthOf = (time: number | null): string =>
  time === null ? "unknown" : new Date(time * 1000).toISOString().slice(0, 7);

/** What `#put` says of a file in its name. Undefined for any other object. */
function parseFileKey(key: string): { range: Range; generation: number } | undefined {
  const match = /\/(\d+)-(\d+)-(\d+)-[0-9a-f]{16}\.parquet$/.exec(key);
  return match ? { range: [Number(match[1]), Number(match[2]) + 1], generation: Number(match[3]) } : undefined;
}

interface Draft {
  encoder: ParquetEncoder;
  month: string;
  first: number;
  last: number;
  rows: number;
}

/**
 * Open it before reading the rows that are to be written. A writer that has been replaced meanwhile then finds the
 * manifest changed, and gets a `FencedError`.
 */
export class TableArchive<Note = unknown> {
  readonly #bucket: R2Bucket;
  readonly #name: ManifestName;
  readonly #table: ArchiveTable;
  readonly #positionIndex: number;
  readonly #maxBytes: number;
  #stored: StoredManifest<Note>;
  /** The keys that were put since the manifest was saved. Some may have been merged away already. */
  #unlisted: string[] = [];
  #lastRead: { key: string; bytes: ArrayBuffer } | undefined;

  static async open<Note>(
    bucket: R2Bucket,
    source: string,
    table: ArchiveTable,
    { maxBytes = MAX_FILE_BYTES } = {},
  ): Promise<TableArchive<Note>> {
    const name = { source, table: table.name };
    return new TableArchive(bucket, name, table, await loadManifest<Note>(bucket, name), maxBytes);
  }

  private constructor(
    bucket: R2Bucket,
    name: ManifestName,
    table: ArchiveTable,
    stored: StoredManifest<Note>,
    maxBytes: number,
  ) {
    this.#bucket = bucket;
    this.#name = name;
    this.#table = table;
    this.#positionIndex = table.columns.findIndex((column) => column.name === table.position);
    this.#stored = stored;
    this.#maxBytes = maxBytes;
  }

  get covered(): Ranges {
    return this.#stored.manifest.covered;
  }

  get files(): readonly ArchivedFile[] {
    return this.#stored.manifest.files;
  }

  get note(): Note | null {
    return this.#stored.manifest.note;
  }

  /** Yields the rows of these positions in order, some thousands at a time. A position may span two batches. */
  read(range: Range, { descending = false } = {}): AsyncGenerator<Cells[]> {
    return this.#readFiles(descending ? this.files.toReversed() : this.files, range, descending);
  }

  /** Replaces all that is archived from `from` up to where the last piece ends. The pieces are pulled one by one. */
  async write(
    from: number,
    pieces: Iterable<Piece> | AsyncIterable<Piece>,
    note: Note | null = this.note,
  ): Promise<void> {
    const { files, range } = await this.#replace(from, pieces);
    const { toRewrite } = this.#stored.manifest;
    await this.#save({
      files: await this.#merge(files),
      covered: union(this.covered, [range]),
      note,
      ...(toRewrite && { toRewrite: subtract(toRewrite, [range]) }),
    });
  }

  /** Forgets these positions. A file that lies wholly within them is not read. */
  remove(range: Range, note: Note | null = this.note): Promise<void> {
    return this.#forget(range, { note });
  }

  /** As `remove`, but the archive says that it is incomplete until these positions have been written again. */
  removeDamaged(range: Range): Promise<void> {
    return this.#forget(range, { toRewrite: union(this.#stored.manifest.toRewrite ?? [], [range]) });
  }

  async #forget(range: Range, changes: Partial<Manifest<Note>>): Promise<void> {
    const { files } = await this.#replace(range[0], [{ rows: [], until: range[1] }]);
    await this.#save({ ...changes, files, covered: subtract(this.covered, [range]) });
  }

  /**
   * Throws a `DamagedFileError` for the first file that is gone, or has another size. It reads no whole file.
   * If all are there, it retires those that a crash has left unlisted.
   */
  async check(): Promise<void> {
    const sizes = new Map<string, number>();
    for (const folder of uniq(this.files.map(({ key }) => key.replace(/[^/]+\/[^/]+$/, "")))) {
      for (const { key, size } of await listAll(this.#bucket, folder)) sizes.set(key, size);
    }
    const [oldest] = this.files;
    // Local R2 goes on listing objects whose folder has been deleted, so one is read too.
    const isGone = oldest && !(await isReadable(this.#bucket, oldest.key));
    const damaged = isGone ? oldest : this.files.find(({ key, bytes }) => sizes.get(key) !== bytes);
    if (damaged) throw new DamagedFileError(damaged);
    await this.#retireAbandoned([...sizes.keys()]);
  }

  /**
   * Only the next generation of a manifest can list a new file, so one that it has passed over is nobody's work in
   * progress. The manifest must also cover the file's positions, or that could be the only copy, whose manifest was lost.
   */
  async #retireAbandoned(keys: readonly string[]): Promise<void> {
    const { source } = this.#name;
    const { files, retired, generation, covered } = this.#stored.manifest;
    const isAbandoned = (key: string) => {
      const file = parseFileKey(key);
      return file && file.generation < generation && subtract([file.range], covered).length === 0;
    };
    // The folder of a former id may be that of another source by now.
    const own = keys.filter((key) => key.startsWith(filesPrefix(source)));
    const unlisted = difference(own, keysOf([...files, ...retired])).filter(isAbandoned);
    if (unlisted.length === 0) return;
    this.#unlisted.push(...difference(unlisted, await keysOfOthers(this.#bucket, source)));
    await this.#save({ files });
  }

  async #replace(from: number, pieces: Iterable<Piece> | AsyncIterable<Piece>) {
    const across = (position: number) => this.files.filter(({ range }) => range[0] < position && position < range[1]);
    const readAcross = (position: number, range: Range) => this.#readFiles(across(position), range);
    let to = from;
    async function* batches(): AsyncGenerator<readonly Cells[]> {
      yield* readAcross(from, [ALL_POSITIONS[0], from]);
      for await (const { rows, until } of pieces) {
        to = until;
        yield rows;
      }
      yield* readAcross(to, [to, ALL_POSITIONS[1]]);
    }
    const written = await this.#writeFiles(batches());
    if (across(from).length + across(to).length > 0) await this.#readBack(written);
    const range: Range = [from, to];
    const kept = this.files.filter((file) => !overlaps(file.range, range));
    return { files: [...kept, ...written].sort((a, b) => a.range[0] - b.range[0]), range };
  }

  async #merge(files: readonly ArchivedFile[]): Promise<ArchivedFile[]> {
    const run = runToMerge(files, this.#maxBytes);
    const [first] = run;
    if (!first) return [...files];
    const merged = await this.#writeFiles(this.#readFiles(run, ALL_POSITIONS), first.month);
    await this.#readBack(merged);
    return files.toSpliced(files.indexOf(first), run.length, ...merged);
  }

  /** Rows that move to another file may have left the store long ago, so no pruning will read that file back. */
  async #readBack(files: readonly ArchivedFile[]): Promise<void> {
    for (const file of files) {
      if (!(await this.#load(file))) throw new Error(`R2 does not give back ${file.key}, so it replaces nothing.`);
    }
  }

  /** With a month, all rows go into one file. */
  async #writeFiles(batches: AsyncIterable<readonly Cells[]>, wholeMonth?: string): Promise<ArchivedFile[]> {
    const files: ArchivedFile[] = [];
    let draft: Draft | undefined;
    let day: number | null | undefined;
    let month = wholeMonth as string;
    for await (const rows of batches) {
      for (const row of rows) {
        const position = row[this.#positionIndex] as number;
        if (draft && position < draft.last) throw new Error(`The rows of ${this.#table.name} are out of order.`);
        if (position !== draft?.last && !wholeMonth) {
          const time = this.#table.time(row);
          const today = time === null ? null : Math.floor(time / 86_400);
          if (today !== day) [day, month] = [today, monthOf(time)];
          if (draft && (month !== draft.month || draft.encoder.byteLength >= this.#maxBytes)) {
            files.push(await this.#put(draft));
            draft = undefined;
          }
        }
        draft ??= { encoder: new ParquetEncoder(this.#table.columns), month, first: position, last: position, rows: 0 };
        draft.encoder.add(row);
        draft.last = position;
        draft.rows += 1;
      }
    }
    return draft ? [...files, await this.#put(draft)] : files;
  }

  async #put({ encoder, month, first, last, rows }: Draft): Promise<ArchivedFile> {
    const bytes = encoder.finish();
    const hash = (await sha256(bytes)) as string;
    // Rows that have not changed keep their file, so that a mirror does not fetch them again.
    const same = this.files.find((file) => file.sha256 === hash);
    if (same && (await this.#load(same))) return same;

    const { source, table } = this.#name;
    // Readers take a folder named `date=…` for a column, which would hide the table's own.
    const partitionName = this.#table.columns.some(({ name }) => /^date$/i.test(name)) ? "partition_date" : "date";
    const name = `${first}-${last}-${this.#stored.manifest.generation}-${hash.slice(0, 16)}.parquet`;
    const key = `${filesPrefix(source)}${table}/${partitionName}=${month}/${name}`;
    await this.#bucket.put(key, bytes, { sha256: hash });
    this.#unlisted.push(key);
    return { key, range: [first, last + 1], month, rows, bytes: bytes.length, sha256: hash };
  }

  async *#readFiles(files: readonly ArchivedFile[], range: Range, descending = false): AsyncGenerator<Cells[]> {
    const { columns, position } = this.#table;
    const options = { within: { column: position, range }, descending };
    const isWanted = (row: Cells) => {
      const at = row[this.#positionIndex] as number;
      return range[0] <= at && at < range[1];
    };
    for (const file of files.filter((one) => overlaps(one.range, range))) {
      for await (const group of decodeParquet(columns, await this.#get(file), options)) {
        const rows = group.filter(isWanted);
        if (rows.length > 0) yield rows;
      }
    }
  }

  async #get(file: ArchivedFile): Promise<ArrayBuffer> {
    if (this.#lastRead?.key === file.key) return this.#lastRead.bytes;
    const bytes = await this.#load(file);
    if (!bytes) throw new DamagedFileError(file);
    this.#lastRead = { key: file.key, bytes };
    return bytes;
  }

  /** Null if the file is gone or damaged. */
  async #load(file: ArchivedFile): Promise<ArrayBuffer | null> {
    const bytes = await (await this.#bucket.get(file.key))?.arrayBuffer();
    return bytes && (await sha256(bytes)) === file.sha256 ? bytes : null;
  }

  async #save(changes: Pick<Manifest<Note>, "files"> & Partial<Manifest<Note>>): Promise<void> {
    const { manifest: before, etag } = this.#stored;
    const now = nowSeconds();
    const [expired, waiting] = partition(before.retired, ({ at }) => at + GRACE_SECONDS <= now);
    const replaced = difference([...keysOf(before.files), ...this.#unlisted.splice(0)], keysOf(changes.files));
    const manifest = { ...before, ...changes, retired: [...waiting, ...replaced.map((key) => ({ key, at: now }))] };
    if (isEqual(manifest, before)) return;

    await deleteObjects(this.#bucket, "", keysOf(expired));
    manifest.generation += 1;
    this.#stored = { manifest, etag: await saveManifest(this.#bucket, this.#name, { manifest, etag }) };
  }
}

// Copies a log's final events from the store to the archive. What is to copy is what is final, minus what is archived.
import { isEqual } from "es-toolkit";
import { between, intersect, type Range, type Ranges, subtract, union } from "../../core/ranges.ts";
import type { Cells } from "../../store/archive/parquet.ts";
import { type Piece, TableArchive } from "../../store/archive/table-archive.ts";
import type { ArchiveNote } from "./archived-events.ts";
import type { StreamStep } from "./definition.ts";
import { isChained, readLimit } from "./event-log.ts";
import { type Checkpoint, hasBegun, type StreamState } from "./state.ts";

type Archive = TableArchive<ArchiveNote>;

const finalThrough = ({ finalized, finalTime, through }: StreamState): number | null =>
  finalized === null ? through : (finalTime?.through ?? null);

/** Whether the archive's rows of these keys, as R2 gives them back, are exactly these. */
export async function holdsExactly(archive: Archive, keys: Range, rows: readonly Cells[]): Promise<boolean> {
  let count = 0;
  for await (const batch of archive.read(keys)) {
    for (const archived of batch) {
      const row = rows[count++];
      if (!row?.every((cell, index) => cell === archived[index])) return false;
    }
  }
  return count === rows.length;
}

/**
 * Call it before removing files because of what the state says. Its empty commit fails if this instance has been
 * replaced.
 */
export function requireFence<Event, State extends StreamState>(step: StreamStep<Event, State>): Promise<void> {
  return step.commit({});
}

/** The first whole batches of these keys, whatever their filter, and the keys that they account for. */
export async function readPiece<Event, State extends StreamState>(
  { log, db, budget }: StreamStep<Event, State>,
  [from, to]: Range,
): Promise<{ events: Event[]; rows: Cells[]; keys: Range }> {
  const { events, through } = await log.readSlice(db, from - 1, to - 1, readLimit(budget), "archive");
  return { events, rows: events.map((event) => log.archive.toCells(event)), keys: [from, through + 1] };
}

export class Copier<Event, State extends StreamState> {
  readonly #step: StreamStep<Event, State>;
  readonly #archive: Archive;
  /** The first key that is not final. */
  #end = 0;

  constructor(step: StreamStep<Event, State>, archive: Archive) {
    this.#step = step;
    this.#archive = archive;
  }

  /** Goes on for as long as `allowance` yields. Says whether all that is final has been archived. */
  async run(allowance: Iterator<void>): Promise<boolean> {
    const step = this.#step;
    if (!hasBegun(step.state)) return true;
    const { cursor, finalized } = step.state;
    const position = step.definition.reorgs ? Math.min(cursor, finalized ?? -1) : cursor;
    const end = (position === cursor ? step.log.endKey(step.state) : await step.log.endKeyOf(step.db, position)) + 1;
    this.#end = end;
    await this.#removeTakenBack(end);

    for (;;) {
      const { archived, stale } = step.state.placement;
      const [todo] = subtract(between(0, end), union(archived, this.#inDamagedFiles()));
      if (!todo) break;
      if (allowance.next().done) return false;
      // Only a restore, or a failure just after a write, leaves the archive with keys that the state does not know of.
      const [ahead] = intersect([todo], subtract(this.#archive.covered, stale));
      if (ahead?.[0] === todo[0]) await this.#compare(ahead);
      else await this.#write([todo[0], ahead?.[0] ?? todo[1]], allowance);
    }
    await this.#noteFinal(position, end);
    return true;
  }

  /** A file cannot be rewritten until every event that it has lost has been read again. */
  #inDamagedFiles(): Ranges {
    const { damaged } = this.#step.state.placement;
    return union(this.#archive.files.map(({ range }) => range).filter((keys) => intersect([keys], damaged).length > 0));
  }

  /** After a deep reorg, the archive reaches past what is final. */
  async #removeTakenBack(end: number): Promise<void> {
    const { placement } = this.#step.state;
    const final = between(0, end);
    const last = subtract(placement.stale, final).at(-1);
    if (!last) return;
    await requireFence(this.#step);
    await this.#archive.remove([end, last[1]], null);
    await this.#step.commit({ placement: { ...placement, stale: intersect(placement.stale, final) } });
  }

  async #write([from, to]: Range, allowance: Iterator<void>): Promise<void> {
    const step = this.#step;
    const archive = this.#archive;
    const { log, state } = step;
    const edge = archive.covered.at(-1)?.[1] ?? 0;
    // The manifest is saved after the last piece, and so with the note as that leaves it.
    const note = { ...archive.note } as ArchiveNote;
    const noteAt = (checkpoint: Checkpoint) => Object.assign(note, this.#noteAt(checkpoint));
    let until = from;
    async function* pieces(): AsyncGenerator<Piece> {
      do {
        const { events, rows, keys } = await readPiece(step, [until, to]);
        until = keys[1];
        const isAtCursor = until > log.endKey(state);
        if (until >= edge && (isAtCursor || events.length > 0)) {
          noteAt(log.checkpointAt(isAtCursor ? undefined : events.at(-1), state));
        }
        yield { rows, until };
      } while (until < to && !allowance.next().done);
    }
    await archive.write(from, pieces(), note);
    await this.#commitArchived([from, until]);
  }

  #noteAt(checkpoint: Checkpoint): ArchiveNote {
    const { state, definition } = this.#step;
    return { ...checkpoint, coverage: state.coverage, lost: state.lost, identity: definition.identity };
  }

  /** The store's events win, since the tables were made of them. Any others are kept in a table apart. */
  async #compare(range: Range): Promise<void> {
    const { rows, keys } = await readPiece(this.#step, range);
    if (!(await holdsExactly(this.#archive, keys, rows))) {
      if (await this.#holdsOthers(keys, rows)) await this.#moveToDisplaced(keys);
      await this.#archive.write(keys[0], [{ rows, until: keys[1] }], null);
    }
    await this.#commitArchived(keys);
  }

  async #holdsOthers(keys: Range, rows: readonly Cells[]): Promise<boolean> {
    const content = (row: Cells) => JSON.stringify(row.with(this.#step.log.archive.keyIndex, 0));
    const known = new Set(rows.map(content));
    for await (const batch of this.#archive.read(keys)) {
      if (batch.some((row) => !known.has(content(row)))) return true;
    }
    return false;
  }

  async #moveToDisplaced(keys: Range): Promise<void> {
    const { log, host, definition, state } = this.#step;
    const archive = this.#archive;
    // In a chained log, all that follows belongs to the other history too, up to what the state knows to be its own.
    const [rest] = subtract(between(keys[0], archive.covered.at(-1)?.[1] ?? 0), state.placement.archived);
    const [from, to] = isChained(definition.log) && rest ? rest : keys;
    const { name, columns, keyColumn: position, time } = log.archive.format;
    const table = { name: `${name}_displaced`, columns, position, time };
    async function* pieces(): AsyncGenerator<Piece> {
      for await (const rows of archive.read([from, to])) yield { rows, until: to };
    }
    await (await TableArchive.open(host.bucket, definition.id, table)).write(from, pieces());
    if (to > keys[1]) await archive.remove([from, to], null);
    host.log.warn(`The archive had events that the database lacks. They are now in ${table.name}.`);
  }

  #commitArchived(keys: Range): Promise<void> {
    const { state } = this.#step;
    const { archived, stale } = state.placement;
    const placement = { ...state.placement, archived: union(archived, [keys]), stale: subtract(stale, [keys]) };
    if (keys[1] >= this.#end) placement.archivedTime = finalThrough(state);
    return this.#step.commit({ placement });
  }

  /**
   * Where keys count up, a quiet upstream moves on with no key to copy, and the archive is still as new as the store.
   */
  async #noteFinal(position: number, end: number): Promise<void> {
    const { log, state } = this.#step;
    const placement = { ...state.placement, archivedTime: finalThrough(state) };
    if (log.keysPerPosition === 0 && placement.archivedThrough !== position) {
      placement.archivedThrough = position;
      const note = this.#noteAt(log.checkpointAt(undefined, state));
      const isAtEdge = position === state.cursor && this.#archive.covered.at(-1)?.[1] === end;
      if (isAtEdge && !isEqual(note, this.#archive.note)) await this.#archive.write(end, [], note);
    }
    if (!isEqual(placement, state.placement)) await this.#step.commit({ placement });
  }
}

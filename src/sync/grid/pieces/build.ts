import { chunk } from "es-toolkit";
import { between } from "../../../core/ranges.ts";
import type { Store } from "../../../store/store.ts";
import { oldestFirst, rangesOf } from "../grid.ts";
import type { GridView } from "../grid-view.ts";
import type { Point } from "../point-table.ts";
import { Columns } from "./column.ts";
import type { Piece } from "./piece-table.ts";
import { keysOf, MAX_READINGS_PER_PIECE, type Shelf } from "./shelf.ts";

export const PIECE_PREFIX = "pieces/";

/** Parsed rows take several times the room of their text, so a large piece is read in up to this many parts. */
export const READS_PER_PIECE = 6;

/** SQLite searches a row from its start for each key, so for more than this it is quicker to take the whole row. */
const MAX_KEYS_TO_EXTRACT = 256;

/** A piece that ought to exist. */
export interface Slot {
  shelf: Shelf;
  from: number;
  until: number;
}

/** The random part keeps a name from ever being used for other content. */
const newObjectName = (source: string, until: number): string => `${source}/${until}/${crypto.randomUUID()}`;

export function parseObjectName(object: string): { source: string; until: number } {
  const [source = "", until] = object.split("/");
  return { source, until: Number(until) };
}

export const holdsAll = (piece: Piece, keys: readonly string[]): boolean => keys.every((key) => key in piece.columns);

function readPoints({ table, source }: GridView, { step }: Shelf, starts: number[], keys: string[]): Promise<Point[]> {
  const wanted = keys.length > MAX_KEYS_TO_EXTRACT ? null : keys;
  return step === source.interval
    ? table.within(rangesOf(starts, step), wanted)
    : table.lastOfEach(starts, step, wanted);
}

/**
 * Copies the slot's points into a new object, carrying on from a shorter piece if there is one, and lists it.
 * Gives its name, or null if the source wrote meanwhile.
 */
export async function buildPiece(store: Store, bucket: R2Bucket, grid: GridView, slot: Slot): Promise<string | null> {
  const { pieces } = grid.table;
  const keys = keysOf(grid.source);
  const place = { shelf: slot.shelf.name, from: slot.from };
  const { revision, piece } = await pieces.at(place);

  const columns = new Columns(keys);
  const shorter =
    piece && piece.until < slot.until && holdsAll(piece, keys) && (await bucket.get(PIECE_PREFIX + piece.object));
  if (shorter) columns.addPiece(await shorter.bytes(), piece.columns);

  const starts = [...oldestFirst(between(shorter ? piece.until : slot.from, slot.until), slot.shelf.step)];
  for (const some of chunk(starts, Math.ceil(MAX_READINGS_PER_PIECE / READS_PER_PIECE / keys.length))) {
    columns.addPoints(await readPoints(grid, slot.shelf, some, keys));
  }

  const { body, extents } = columns.finish();
  const object = newObjectName(grid.source.id, slot.until);
  await bucket.put(PIECE_PREFIX + object, body);
  return (await pieces.put(store, { ...place, until: slot.until, object, columns: extents }, revision)) ? object : null;
}

import { between } from "../../ranges.ts";
import { oldestFirst } from "../grid.ts";
import type { GridView } from "../grid-view.ts";
import { type Content, encodePiece } from "./column.ts";
import type { Piece } from "./piece-table.ts";
import type { Shelf } from "./shelf.ts";

export const PIECE_PREFIX = "pieces/";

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

export const holdsAllCalls = (piece: Piece, { keys }: Shelf): boolean => keys.every((key) => key in piece.columns);

/** The piece's content, if the slot's piece can be made by carrying it on. */
async function startOf(bucket: R2Bucket, slot: Slot, piece: Piece | null): Promise<(Content & Piece) | null> {
  const usable = piece && piece.until < slot.until && holdsAllCalls(piece, slot.shelf);
  const body = usable && (await bucket.get(PIECE_PREFIX + piece.object));
  return body ? { ...piece, bytes: await body.bytes() } : null;
}

/** Copies the slot's points into a new object and lists it. Gives its name, or null if the source wrote meanwhile. */
export async function buildPiece(bucket: R2Bucket, grid: GridView, slot: Slot): Promise<string | null> {
  const { table, source } = grid;
  const { shelf, from, until } = slot;
  const { revision, piece } = await table.pieces.at({ shelf: shelf.name, from });
  const start = await startOf(bucket, slot, piece);

  const rest = start?.until ?? from;
  const points = await (shelf.step === source.interval
    ? table.within(between(rest, until), shelf.keys)
    : table.lastOfEach([...oldestFirst(between(rest, until), shelf.step)], shelf.step, shelf.keys));
  const { bytes, columns } = encodePiece(shelf.keys, points, start);

  const object = newObjectName(source.id, until);
  await bucket.put(PIECE_PREFIX + object, bytes);
  return (await table.pieces.put({ shelf: shelf.name, from, until, object, columns }, revision)) ? object : null;
}

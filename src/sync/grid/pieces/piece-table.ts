import { and, eq, gt, gte, lt, type SQL, sql } from "drizzle-orm";
import type { Range, Ranges } from "../../../core/ranges.ts";
import type { Database } from "../../../store/database.ts";
import { isFenced } from "../../../store/errors.ts";
import { progress } from "../../../store/schema.ts";
import type { Store } from "../../../store/store.ts";
import { remove, upsert, type Write } from "../../../store/write.ts";
import { type Extent, pieces } from "./schema.ts";
import type { Shelf } from "./shelf.ts";

export type Piece = Omit<typeof pieces.$inferSelect, "source">;

/** Where a piece stands: no other has the same. */
export type Place = Pick<Piece, "shelf" | "from">;

/** One call's part of a piece. */
export interface Column extends Pick<Piece, "from" | "until" | "object"> {
  extent: Extent;
}

/** One source's rows of the `pieces` table. */
export class PieceTable {
  readonly #db: Database;
  readonly #source: number;

  constructor(db: Database, sourceNumber: number) {
    this.#db = db;
    this.#source = sourceNumber;
  }

  /** The call's columns in the pieces that reach into the range, oldest first. */
  async columnsOf(key: string, shelf: Shelf, [from, until]: Range): Promise<Column[]> {
    const rows = await this.#db.values<[number, number, string, string | null]>(
      sql`SELECT from_ts, until_ts, object, columns -> ${`$."${key}"`} FROM pieces
        WHERE source = ${this.#source} AND shelf = ${shelf.name} AND from_ts > ${from - shelf.span} AND from_ts < ${until}
        ORDER BY from_ts`,
    );
    return rows.flatMap(([start, end, object, extent]) =>
      extent && end > from ? { from: start, until: end, object, extent: JSON.parse(extent) } : [],
    );
  }

  endingFrom(time: number): Promise<Piece[]> {
    return this.#db
      .select()
      .from(pieces)
      .where(and(eq(pieces.source, this.#source), gte(pieces.until, time)));
  }

  /** The piece in a place, if there is one, and the source's revision at that same moment. */
  async at(place: Place): Promise<{ revision: string; piece: Piece | null }> {
    const [row] = await this.#db
      .select({ revision: progress.revision, piece: pieces })
      .from(progress)
      .leftJoin(pieces, this.#isAt(place))
      .where(eq(progress.number, this.#source));
    return row ?? { revision: "", piece: null };
  }

  /** Lists the piece and says so, unless the source has committed since `revision`: it may then be out of date. */
  async put(store: Store, piece: Piece, revision: string): Promise<boolean> {
    const fence = { number: this.#source, source: `source ${this.#source}`, revision };
    try {
      await store.write([upsert(pieces, [{ ...piece, source: this.#source }])], fence);
      return true;
    } catch (error) {
      if (isFenced(error)) return false;
      throw error;
    }
  }

  async remove(store: Store, places: readonly Place[]): Promise<void> {
    await store.write(places.map((place) => remove(pieces, this.#isAt(place))));
  }

  /** Belongs in every batch that changes points at these times. */
  outdate(times: Ranges): Write {
    const overlaps = sql`EXISTS (SELECT 1 FROM json_each(${JSON.stringify(times)})
      WHERE value ->> 0 < ${pieces.until} AND value ->> 1 > ${pieces.from})`;
    const [first, end] = [times[0]?.[0] ?? 0, times.at(-1)?.[1] ?? 0];
    return remove(
      pieces,
      and(eq(pieces.source, this.#source), gt(pieces.until, first), lt(pieces.from, end), overlaps),
    );
  }

  #isAt({ shelf, from }: Place): SQL | undefined {
    return and(eq(pieces.source, this.#source), eq(pieces.shelf, shelf), eq(pieces.from, from));
  }
}

import { and, eq, gt, gte, lt, type SQL, sql } from "drizzle-orm";
import type { Range, Ranges } from "../../../core/ranges.ts";
import { type Database, int, type Statement, transact } from "../../../store/database.ts";
import { progress } from "../../../store/schema.ts";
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
  async put({ shelf, from, until, object, columns }: Piece, revision: string): Promise<boolean> {
    const [result] = await transact(this.#db, [
      sql`REPLACE INTO pieces (source, shelf, from_ts, until_ts, object, columns)
        SELECT number, ${shelf}, ${int(from)}, ${int(until)}, ${object}, ${JSON.stringify(columns)}
        FROM progress WHERE number = ${this.#source} AND revision = ${revision}`,
    ]);
    return (result?.meta.changes ?? 0) > 0;
  }

  async remove(places: readonly Place[]): Promise<void> {
    const statements = places.map((place) => this.#db.delete(pieces).where(this.#isAt(place)));
    if (statements.length > 0) await transact(this.#db, statements);
  }

  /** Belongs in every batch that changes points at these times. */
  outdate(times: Ranges): Statement {
    const overlaps = sql`EXISTS (SELECT 1 FROM json_each(${JSON.stringify(times)})
      WHERE value ->> 0 < ${pieces.until} AND value ->> 1 > ${pieces.from})`;
    const [first, end] = [times[0]?.[0] ?? 0, times.at(-1)?.[1] ?? 0];
    return this.#db
      .delete(pieces)
      .where(and(eq(pieces.source, this.#source), gt(pieces.until, first), lt(pieces.from, end), overlaps));
  }

  #isAt({ shelf, from }: Place): SQL | undefined {
    return and(eq(pieces.source, this.#source), eq(pieces.shelf, shelf), eq(pieces.from, from));
  }
}

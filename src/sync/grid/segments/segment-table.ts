import { and, eq, gt, gte, lt, type SQL, sql } from "drizzle-orm";
import type { Range, Ranges } from "../../../core/ranges.ts";
import { type Database, inList } from "../../../store/database.ts";
import { isFenced } from "../../../store/errors.ts";
import { type Extent, segments } from "../../../store/grid.ts";
import { progress } from "../../../store/schema.ts";
import type { Store } from "../../../store/store.ts";
import { remove, upsert, type Write } from "../../../store/write.ts";
import type { Resolution } from "./resolution.ts";

export type Segment = Omit<typeof segments.$inferSelect, "source">;

/** Tells a segment from the source's other segments. */
export type SegmentKey = Pick<Segment, "resolution" | "from">;

/** Some calls' parts of a segment. */
interface Columns extends Pick<Segment, "from" | "until" | "object"> {
  extents: Extent[];
}

export type Listed = Omit<Segment, "columns"> & { complete: boolean };

/** Some 6 MB of a result. */
const MAX_COLUMNS_PER_QUERY = 200_000;

export const holdsAll = (columns: Segment["columns"], calls: readonly string[]): boolean =>
  calls.every((key) => key in columns);

/** One source's rows of the `segments` table. */
export class SegmentTable {
  readonly #db: Database;
  readonly #source: number;

  constructor(db: Database, sourceNumber: number) {
    this.#db = db;
    this.#source = sourceNumber;
  }

  /** The segments that reach into the range and have all of the calls, oldest first. It takes up to 100 calls. */
  async columns(keys: readonly string[], resolution: Resolution, [from, until]: Range): Promise<Columns[]> {
    const { source, from: start, until: end, object } = segments;
    // `pick` gives the bare value for one key, and a JSON array for several.
    const parse = (text: string): Extent[] => (keys.length === 1 ? [JSON.parse(text)] : JSON.parse(text));
    const extents = this.#db.grid.pick(sql`${segments.columns}`, keys).mapWith(parse);
    const isAtResolution = and(eq(source, this.#source), eq(segments.resolution, resolution.name));
    const rows = await this.#db
      .select({ from: start, until: end, object, extents })
      .from(segments)
      .where(and(isAtResolution, gt(start, from - resolution.span), lt(start, until)))
      .orderBy(start);
    return rows.filter((row) => row.extents?.every(Boolean) && row.until > from);
  }

  /** The segments that end at or after `time`. One is `complete` if it has one of the resolutions, and all the calls. */
  async endingFrom(time: number, resolutions: readonly Resolution[], calls: readonly string[]): Promise<Listed[]> {
    const { resolution, from, until, object } = segments;
    const isWanted = inList(
      resolution,
      resolutions.map(({ name }) => name),
    );
    const columns = sql`CASE WHEN ${isWanted} THEN ${segments.columns} END`.mapWith(segments.columns);
    const pageSize = Math.ceil(MAX_COLUMNS_PER_QUERY / Math.max(1, calls.length));
    const listed: Listed[] = [];
    for (;;) {
      const page = await this.#db
        .select({ resolution, from, until, object, columns })
        .from(segments)
        .where(and(eq(segments.source, this.#source), gte(until, time)))
        .orderBy(until, resolution, from)
        .limit(pageSize)
        .offset(listed.length);
      for (const { columns, ...row } of page)
        listed.push({ ...row, complete: Boolean(columns) && holdsAll(columns, calls) });
      if (page.length < pageSize) return listed;
    }
  }

  /** The segment under a key, if there is one, and the source's revision at that same moment. */
  async at(key: SegmentKey): Promise<{ revision: string; segment: Segment | null }> {
    const [row] = await this.#db
      .select({ revision: progress.revision, segment: segments })
      .from(progress)
      .leftJoin(segments, this.#isAt(key))
      .where(eq(progress.number, this.#source));
    return row ?? { revision: "", segment: null };
  }

  /** Lists the segment and says so, unless the source has committed since `revision`: it may then be out of date. */
  async put(store: Store, segment: Segment, revision: string): Promise<boolean> {
    const fence = { number: this.#source, source: `source ${this.#source}`, revision };
    try {
      await store.write([upsert(segments, [{ ...segment, source: this.#source }])], fence);
      return true;
    } catch (error) {
      if (isFenced(error)) return false;
      throw error;
    }
  }

  async remove(store: Store, keys: readonly SegmentKey[]): Promise<void> {
    await store.write(keys.map((key) => remove(segments, this.#isAt(key))));
  }

  /** Belongs in every commit that changes points at these times. */
  outdate(times: Ranges): Write {
    const overlaps = this.#db.grid.segmentOverlaps(times);
    const [first, end] = [times[0]?.[0] ?? 0, times.at(-1)?.[1] ?? 0];
    return remove(
      segments,
      and(eq(segments.source, this.#source), gt(segments.until, first), lt(segments.from, end), overlaps),
    );
  }

  #isAt({ resolution, from }: SegmentKey): SQL | undefined {
    return and(eq(segments.source, this.#source), eq(segments.resolution, resolution), eq(segments.from, from));
  }
}

import { chunk } from "es-toolkit";
import { letRequestsIn } from "../../../core/pause.ts";
import { between } from "../../../core/ranges.ts";
import type { Store } from "../../../store/store.ts";
import { oldestFirst, rangesOf } from "../grid.ts";
import type { GridView } from "../grid-view.ts";
import type { Point } from "../point-table.ts";
import { Columns } from "./column.ts";
import { callKeys, MAX_READINGS_PER_SEGMENT, type Resolution } from "./resolution.ts";
import { holdsAll } from "./segment-table.ts";

/** Where segments have been stored since the first release. */
export const SEGMENT_PREFIX = "pieces/";

/** Parsed rows take several times the room of their text, so a large segment is read in up to this many parts. */
export const READS_PER_SEGMENT = 6;

/** A segment that ought to exist. */
export interface WantedSegment {
  resolution: Resolution;
  from: number;
  until: number;
}

/** The random part keeps a name from ever being used for other content. */
const newObjectName = (source: string, until: number): string => `${source}/${until}/${crypto.randomUUID()}`;

export function parseObjectName(object: string): { source: string; until: number } {
  const [source = "", until] = object.split("/");
  return { source, until: Number(until) };
}

function readPoints(
  { table, source }: GridView,
  { step }: Resolution,
  starts: number[],
  keys: string[],
): Promise<Point[]> {
  return step === source.interval ? table.within(rangesOf(starts, step), keys) : table.lastOfEach(starts, step, keys);
}

/**
 * Copies the segment's points into a new object, continuing from a shorter segment if there is one, and lists it.
 * Gives its name, or null if the source wrote meanwhile.
 */
export async function buildSegment(
  store: Store,
  bucket: R2Bucket,
  grid: GridView,
  wanted: WantedSegment,
): Promise<string | null> {
  const { segments } = grid.table;
  const keys = callKeys(grid.source);
  const place = { resolution: wanted.resolution.name, from: wanted.from };
  const { revision, segment } = await segments.at(place);

  const columns = new Columns(keys);
  const shorter =
    segment &&
    segment.until < wanted.until &&
    holdsAll(segment.columns, keys) &&
    (await bucket.get(SEGMENT_PREFIX + segment.object));
  if (shorter) columns.addSegment(await shorter.bytes(), segment.columns);

  const starts = [...oldestFirst(between(shorter ? segment.until : wanted.from, wanted.until), wanted.resolution.step)];
  for (const some of chunk(starts, Math.ceil(MAX_READINGS_PER_SEGMENT / READS_PER_SEGMENT / keys.length))) {
    columns.addPoints(await readPoints(grid, wanted.resolution, some, keys));
    await letRequestsIn();
  }

  const { body, extents } = columns.finish();
  const object = newObjectName(grid.source.id, wanted.until);
  await bucket.put(SEGMENT_PREFIX + object, body);
  return (await segments.put(store, { ...place, until: wanted.until, object, columns: extents }, revision))
    ? object
    : null;
}

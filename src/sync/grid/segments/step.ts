import { difference } from "es-toolkit";
import { digest } from "../../../core/digest.ts";
import { letRequestsIn } from "../../../core/pause.ts";
import { between, intersect } from "../../../core/ranges.ts";
import { DAY, floorTo } from "../../../core/time.ts";
import type { CycleStep } from "../../../runtime/cycle.ts";
import { deleteObjects, isReadable, listObjects } from "../../../store/objects.ts";
import type { Store } from "../../../store/store.ts";
import { bucketsTouching, newestFirst } from "../grid.ts";
import { GridView } from "../grid-view.ts";
import { isGrid } from "../series.ts";
import { buildSegment, parseObjectName, READS_PER_SEGMENT, SEGMENT_PREFIX, type WantedSegment } from "./build.ts";
import { callKeys, resolutions } from "./resolution.ts";
import type { SegmentKey } from "./segment-table.ts";

/** The newest segment is extended after this many points, or a day. Readers take what is newer from the database. */
const POINTS_UNSETTLED = 24;

/** What checking a source, or building a segment, takes at most: database queries, and as many R2 operations. */
const QUERIES_PER_TASK = READS_PER_SEGMENT + 2;

/**
 * A row that spans all of a source's segments and holds a hash of their names. Whatever outdates a segment deletes
 * this row too, so while it exists and agrees with the bucket, only the newest segments need looking at.
 */
const CHECKSUM_ROW: SegmentKey = { resolution: "receipt", from: 0 };

const keyText = ({ resolution, from }: SegmentKey): string => `${resolution}@${from}`;

function settledUntil(grid: GridView): number {
  const storedUntil = grid.syncStatus().coverage.stored.at(-1)?.[1] ?? 0;
  return floorTo(storedUntil, Math.min(DAY, POINTS_UNSETTLED * grid.source.interval));
}

function wantedSegments(grid: GridView, settled: number): WantedSegment[] {
  const times = grid.timesOf(grid.source.series);
  return resolutions(grid.source).flatMap((resolution) => {
    const end = floorTo(settled, resolution.step);
    const starts = newestFirst(bucketsTouching(intersect(times, between(0, end)), resolution.span), resolution.span);
    return [...starts].map((from) => ({ resolution, from, until: Math.min(from + resolution.span, end) }));
  });
}

/** Builds the segments that the source lacks and removes those it has outgrown. False if `afford` cut that short. */
async function settle(
  store: Store,
  bucket: R2Bucket,
  grid: GridView,
  inBucket: string[],
  afford: () => boolean,
): Promise<boolean> {
  const { segments } = grid.table;
  const keys = callKeys(grid.source);
  const checksum = (objects: string[]) => digest([resolutions(grid.source), keys, objects.toSorted()]);
  const deleteAllBut = (objects: string[]) => deleteObjects(bucket, SEGMENT_PREFIX, difference(inBucket, objects));

  const { revision, segment: checked } = await segments.at(CHECKSUM_ROW);
  const checkedUntil = checked?.object === (await checksum(inBucket)) ? checked.until : 0;
  const settled = settledUntil(grid);
  if (checkedUntil === settled) return true;

  // Objects lose their content together, as when a folder is deleted, so the oldest stands for all.
  const oldest = inBucket.toSorted()[0];
  if (oldest && !(await isReadable(bucket, SEGMENT_PREFIX + oldest))) {
    await deleteAllBut([]);
    return settle(store, bucket, grid, [], afford);
  }

  // Before this, every segment was full when the checksum was written.
  const horizon = floorTo(Math.min(checkedUntil, settled), DAY) - grid.source.interval;
  // Each wanted segment takes its row out, which leaves the rows of those that are no longer wanted.
  const spare = new Map(
    (await segments.endingFrom(horizon, resolutions(grid.source), keys)).map((segment) => [keyText(segment), segment]),
  );
  spare.delete(keyText(CHECKSUM_ROW));
  const kept = inBucket.filter((object) => parseObjectName(object).until < horizon);

  for (const wanted of wantedSegments(grid, settled).filter(({ until }) => until >= horizon)) {
    const place = keyText({ resolution: wanted.resolution.name, from: wanted.from });
    const segment = spare.get(place);
    spare.delete(place);
    const isGood = segment?.until === wanted.until && segment.complete && inBucket.includes(segment.object);
    if (!isGood && !afford()) return false;
    const object = isGood ? segment.object : await buildSegment(store, bucket, grid, wanted);
    if (!object) {
      // The source is still writing, so the rest waits for the next cycle. What it has outdated can go now.
      await deleteAllBut((await segments.endingFrom(0, [], [])).map((one) => one.object));
      return true;
    }
    kept.push(object);
    if (!isGood) await letRequestsIn();
  }

  await segments.remove(store, [...spare.values()]);
  await deleteAllBut(kept);
  await segments.put(store, { ...CHECKSUM_ROW, until: settled, object: await checksum(kept), columns: {} }, revision);
  return true;
}

/** Copies settled points into segments in R2, from which the API reads them. The checkpoint counts the sources done. */
export const segmentsStep: CycleStep<number> = {
  // The name that run logs and metrics have had for this step since the first release.
  name: "pieces",
  skip: ({ sources }) => !sources.some(isGrid),
  async run({ runtime, budget }, done = 0) {
    const bucket = runtime.env.FILES;
    const views = (await runtime.views()).filter(({ source }) => isGrid(source));
    const objects = [...(await listObjects(bucket, SEGMENT_PREFIX)).keys()];
    const bySource = Map.groupBy(objects, (object) => parseObjectName(object).source);

    const untilMs = Date.now() + budget.seconds * 1000;
    let tasks = Math.min(budget.queries, budget.objects) / QUERIES_PER_TASK;
    const afford = () => --tasks >= 0 && Date.now() < untilMs;

    for (const [index, view] of views.entries()) {
      const inBucket = bySource.get(view.source.id) ?? [];
      bySource.delete(view.source.id);
      if (index < done) continue;
      if (!afford() || !(await settle(runtime.store, bucket, new GridView(runtime.db, view), inBucket, afford)))
        return { checkpoint: index };
    }
    // What is left belongs to sources that are no longer in the config.
    await deleteObjects(bucket, SEGMENT_PREFIX, [...bySource.values()].flat());
    return undefined;
  },
};

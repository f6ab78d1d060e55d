import { difference } from "es-toolkit";
import { digest } from "../../../core/digest.ts";
import { between, intersect } from "../../../core/ranges.ts";
import { DAY, floorTo } from "../../../core/time.ts";
import type { CycleStep } from "../../../runtime/cycle.ts";
import { deleteObjects, listObjects } from "../../../store/objects.ts";
import type { Store } from "../../../store/store.ts";
import { bucketsTouching, newestFirst } from "../grid.ts";
import { GridView } from "../grid-view.ts";
import { isGrid } from "../series.ts";
import { buildPiece, holdsAll, PIECE_PREFIX, parseObjectName, READS_PER_PIECE, type Slot } from "./build.ts";
import type { Place } from "./piece-table.ts";
import { keysOf, shelvesOf } from "./shelf.ts";

/** The newest piece is carried on after this many points, or a day. Readers take what is newer from D1. */
const POINTS_UNSETTLED = 24;

/** What checking a source, or building a piece, takes at most: D1 queries, and as many R2 operations. */
const QUERIES_PER_TASK = READS_PER_PIECE + 2;

/**
 * A row that spans all of a source's pieces and holds a hash of their names. Whatever outdates a piece deletes it
 * too, so while it stands and agrees with the bucket, only the newest pieces need looking at.
 */
const RECEIPT: Place = { shelf: "receipt", from: 0 };

const placeOf = ({ shelf, from }: Place): string => `${shelf}@${from}`;

function settledUntil(grid: GridView): number {
  const storedUntil = grid.syncStatus().coverage.stored.at(-1)?.[1] ?? 0;
  return floorTo(storedUntil, Math.min(DAY, POINTS_UNSETTLED * grid.source.interval));
}

function slotsOf(grid: GridView, settled: number): Slot[] {
  const times = grid.timesOf(grid.source.series);
  return shelvesOf(grid.source).flatMap((shelf) => {
    const end = floorTo(settled, shelf.step);
    const starts = newestFirst(bucketsTouching(intersect(times, between(0, end)), shelf.span), shelf.span);
    return [...starts].map((from) => ({ shelf, from, until: Math.min(from + shelf.span, end) }));
  });
}

/** Builds the pieces that the source lacks and removes those it has outgrown. False if `afford` cut that short. */
async function settle(
  store: Store,
  bucket: R2Bucket,
  grid: GridView,
  inBucket: string[],
  afford: () => boolean,
): Promise<boolean> {
  const { pieces } = grid.table;
  const keys = keysOf(grid.source);
  const hashOf = (objects: string[]) => digest([shelvesOf(grid.source), keys, objects.toSorted()]);
  const deleteAllBut = (objects: string[]) => deleteObjects(bucket, PIECE_PREFIX, difference(inBucket, objects));

  const { revision, piece: receipt } = await pieces.at(RECEIPT);
  const checkedUntil = receipt?.object === (await hashOf(inBucket)) ? receipt.until : 0;
  const settled = settledUntil(grid);
  if (checkedUntil === settled) return true;

  // Before this, every piece was full when the receipt was written.
  const horizon = floorTo(Math.min(checkedUntil, settled), DAY) - grid.source.interval;
  // Each slot takes its row out, which leaves the rows that no slot wants.
  const spare = new Map((await pieces.endingFrom(horizon)).map((piece) => [placeOf(piece), piece]));
  spare.delete(placeOf(RECEIPT));
  const kept = inBucket.filter((object) => parseObjectName(object).until < horizon);

  for (const slot of slotsOf(grid, settled).filter(({ until }) => until >= horizon)) {
    const place = placeOf({ shelf: slot.shelf.name, from: slot.from });
    const piece = spare.get(place);
    spare.delete(place);
    const isGood = piece?.until === slot.until && holdsAll(piece, keys) && inBucket.includes(piece.object);
    if (!isGood && !afford()) return false;
    const object = isGood ? piece.object : await buildPiece(store, bucket, grid, slot);
    if (!object) {
      // The source is still writing, so the rest waits for the next cycle. What it has outdated can go now.
      await deleteAllBut((await pieces.endingFrom(0)).map((one) => one.object));
      return true;
    }
    kept.push(object);
    // Local D1 and R2 never leave the thread, so without a pause no request is answered until the step ends.
    if (!isGood) await scheduler.wait(1);
  }

  await pieces.remove(store, [...spare.values()]);
  await deleteAllBut(kept);
  await pieces.put(store, { ...RECEIPT, until: settled, object: await hashOf(kept), columns: {} }, revision);
  return true;
}

/** Copies settled points into pieces in R2, from which the API reads them. The checkpoint counts the sources done. */
export const piecesStep: CycleStep<number> = {
  name: "pieces",
  skip: ({ sources }) => !sources.some(isGrid),
  async run({ runtime, budget }, done = 0) {
    const bucket = runtime.env.FILES;
    const views = (await runtime.views()).filter(({ source }) => isGrid(source));
    const objects = [...(await listObjects(bucket, PIECE_PREFIX)).keys()];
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
    await deleteObjects(bucket, PIECE_PREFIX, [...bySource.values()].flat());
    return undefined;
  },
};

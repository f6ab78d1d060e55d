// Deletes archived events from the store, each only just after the archive has given it back unchanged.
import { between, intersect, type Ranges, subtract } from "../../core/ranges.ts";
import { holdsExactly, readPiece } from "./archive-copy.ts";
import type { StreamStep } from "./definition.ts";
import { withPruned } from "./placement.ts";
import type { StreamState } from "./state.ts";
import { TableLog } from "./table-log.ts";

/** The rows of the newest position stay, so that those who follow a log never need the archive. */
export function prunableKeys<Event, State extends StreamState>({ log, state }: StreamStep<Event, State>): Ranges {
  const { lastKey, placement } = state;
  const keys = subtract(placement.archived, placement.pruned);
  if (!(log instanceof TableLog)) return keys;
  return intersect(keys, between(0, lastKey - (lastKey % (log.keysPerPosition || 1))));
}

/** Goes on, oldest first, for as long as `allowance` yields. Says whether nothing is left to prune. */
export async function prune<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  allowance: Iterator<void>,
): Promise<boolean> {
  const { log, db, host } = step;
  for (;;) {
    const [range] = prunableKeys(step);
    if (!range) return true;
    if (allowance.next().done) return false;
    const { events, rows, keys } = await readPiece(step, range);
    const { placement } = step.state;
    if (!(await holdsExactly(await log.archive.covering(keys), keys, rows))) {
      await step.commit({ placement: { ...placement, archived: subtract(placement.archived, [keys]) } });
      throw new Error(`${log.archive.format.name} does not give back what the database holds, so nothing was pruned.`);
    }
    const last = events.at(-1);
    const prunedThrough = Math.max(placement.prunedThrough, last ? log.position(last) : -1);
    const writes = await log.replace(db, keys[0] - 1, keys[1] - 1, []);
    await step.commit({ placement: { ...withPruned(placement, keys), prunedThrough } }, writes);
    host.count("events_pruned", events.length);
  }
}

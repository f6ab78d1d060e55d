// Deletes the events of filters that have left the config. Only an operator's command leads here.
import { difference, mapValues, omit, uniq } from "es-toolkit";
import { RefusedError } from "../../core/errors.ts";
import { between, type Range, subtract, union } from "../../core/ranges.ts";
import { affordablePieces } from "./affordable-pieces.ts";
import type { Wanted } from "./coverage.ts";
import type { StreamStep } from "./definition.ts";
import { readLimit } from "./event-log.ts";
import { withReplaced } from "./placement.ts";
import type { StreamState } from "./state.ts";
import { TableLog } from "./table-log.ts";

/** Events that come back from the archive take room in the store, which is pruned between turns. */
const TURN_MS = 2_000;

/** The filters stop counting as read at once, so one that comes back before the deletion has ended is read anew. */
export function beginDrop<State extends StreamState>(state: State, wanted: Wanted, filters: readonly string[]): State {
  const droppable = difference(Object.keys(state.coverage), wanted.filters);
  for (const filter of filters) {
    if (wanted.filters.includes(filter))
      throw new RefusedError(`The config still follows ${filter}. Take it out first.`);
    if (droppable.includes(filter)) continue;
    const choices = droppable.length > 0 ? `These can be dropped: ${droppable.join(", ")}.` : "Nothing is left over.";
    throw new RefusedError(`Nothing is stored of ${filter}. ${choices}`);
  }
  const lost = state.lost.map((loss) => ({ ...loss, filters: loss.filters && difference(loss.filters, filters) }));
  return {
    ...state,
    dropping: uniq([...state.dropping, ...filters]),
    droppedThrough: undefined,
    coverage: mapValues(state.coverage, (ranges, filter) => (filters.includes(filter) ? [] : ranges)),
    lost: lost.filter((loss) => loss.filters?.length !== 0),
  };
}

/** Takes the next pruned events back into the store, without those of the filters. The archive then follows. */
async function dropFromArchive<Event, State extends StreamState>(step: StreamStep<Event, State>, keys: Range) {
  const { log, db, state } = step;
  const { filter } = log.definition;
  const { events, through } = await log.readSlice(db, keys[0] - 1, keys[1] - 1, readLimit(step.budget), "all");
  const kept = events.filter((event) => !filter || !state.dropping.includes(event[filter] as string));
  if (kept.length === events.length) return step.commit({ droppedThrough: through });
  const placement = withReplaced(state.placement, between(keys[0], through + 1));
  await step.commit({ droppedThrough: through, placement }, await log.append(kept));
  step.noteStored(kept.length);
}

/** Takes the deletion as far as the step's budget goes. */
export async function drop<Event, State extends StreamState>(step: StreamStep<Event, State>): Promise<void> {
  const { log, db, host } = step;
  for (const _ of affordablePieces(host.meter, 1, TURN_MS)) {
    const { dropping, coverage, placement, droppedThrough } = step.state;
    const mayHaveRows = droppedThrough === undefined && log instanceof TableLog;
    const writes = mayHaveRows ? await log.removeSome(db, dropping) : [];
    const [pruned] = subtract(placement.pruned, union(placement.damaged, between(0, (droppedThrough ?? -1) + 1)));
    if (writes.length > 0) {
      await step.commit({ placement: withReplaced(placement, subtract(placement.archived, placement.pruned)) }, writes);
    } else if (pruned) await dropFromArchive(step, pruned);
    else return step.commit({ dropping: [], droppedThrough: undefined, coverage: omit(coverage, dropping) });
  }
}

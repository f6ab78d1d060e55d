// Deletes the events of filters that have left the config. Only an operator's command leads here.
import { difference, mapValues, omit, union } from "es-toolkit";
import { RefusedError } from "../../core/errors.ts";
import { affordablePieces } from "./affordable-pieces.ts";
import type { Wanted } from "./coverage.ts";
import type { StreamStep } from "./definition.ts";
import type { StreamState } from "./state.ts";
import { TableLog } from "./table-log.ts";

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
    dropping: union(state.dropping, filters),
    coverage: mapValues(state.coverage, (ranges, filter) => (filters.includes(filter) ? [] : ranges)),
    lost: lost.filter((loss) => loss.filters?.length !== 0),
  };
}

/** Takes the deletion as far as the step's budget goes. */
export async function drop<Event, State extends StreamState>(step: StreamStep<Event, State>): Promise<void> {
  const { log, db, host } = step;
  for (const _ of affordablePieces(host.meter)) {
    const { dropping, coverage } = step.state;
    const writes = log instanceof TableLog ? await log.removeSome(db, dropping) : [];
    if (writes.length === 0) return step.commit({ dropping: [], coverage: omit(coverage, dropping) });
    await step.commit({}, writes);
  }
}

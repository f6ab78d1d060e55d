import { mapValues } from "es-toolkit";
import type { Command } from "../../core/commands.ts";
import { RefusedError } from "../../core/errors.ts";
import { intersect, type Range, type Ranges, subtract, union } from "../../core/ranges.ts";
import { planAudit, storedPart } from "./audit.ts";
import { boundsOf, filterCoverage, lossesWithin, skipTo, storedPositions, type Wanted, withLoss } from "./coverage.ts";
import type { StreamDefinition } from "./definition.ts";
import { unitOf } from "./definition.ts";
import { beginDrop } from "./drop.ts";
import { isChained } from "./event-log.ts";
import { ALL_NUMBERS } from "./findings.ts";
import { keysOfPositions, positionsOfKeys, withReplaced } from "./placement.ts";
import { newRebuild, type StreamState, withoutMismatches } from "./state.ts";
import { describeDamage } from "./status.ts";

/** No filter has any events of these positions any more. */
function withoutEvents<State extends StreamState>(state: State, positions: Ranges, keysPerPosition: number): State {
  const placement = withReplaced(state.placement, keysOfPositions(positions, keysPerPosition));
  return { ...state, placement, coverage: mapValues(state.coverage, (ranges) => subtract(ranges, positions)) };
}

/**
 * Gives up only on what is missing, damaged or disputed now: not on positions yet to come, nor on filters yet to be
 * added.
 */
function accept<State extends StreamState>(
  before: State,
  wanted: Wanted,
  { unit = "position", log: { keysPerPosition = 1 } }: { unit?: string; log: { keysPerPosition?: number } },
  { range, reason }: Command & { name: "accept" },
  at: number,
): State {
  const disputed = intersect(before.audit?.wrong[unit] ?? [], [range]);
  const damaged = intersect(positionsOfKeys(before.placement.damaged, keysPerPosition), [range]);
  let state = damaged.length > 0 ? withoutEvents(before, damaged, keysPerPosition) : before;
  for (const filter of wanted.filters) {
    const missing = intersect(filterCoverage(before, boundsOf(wanted, filter), filter).missing, [range]);
    for (const gap of union(missing, disputed, damaged))
      state = withLoss(state, { range: gap, reason, at, filters: [filter] });
  }
  const next = Math.min(range[1], (state.head ?? 0) + 1);
  if (range[0] <= state.cursor + 1 && next > state.cursor + 1) {
    state = skipTo(state, next, { reason, at, filters: wanted.filters });
  }
  if (state === before && intersect(before.rereads, [range]).length === 0) {
    throw new RefusedError(
      `Nothing is known to be missing there. The next ${unit} to read is ${state.cursor + 1}, and a range must include it.`,
    );
  }
  return { ...state, ...withoutMismatches(state, unit, disputed), rereads: subtract(state.rereads, [range]) };
}

function unaccept<State extends StreamState>(state: State, wanted: Wanted, range: Range): State {
  const lost = wanted.filters.flatMap((filter) => filterCoverage(state, boundsOf(wanted, filter), filter).lost);
  if (intersect(union(lost), [range]).length === 0)
    throw new RefusedError("Nothing in that range was accepted as lost.");
  return { ...state, lost: lossesWithin(state.lost, subtract(ALL_NUMBERS, [range])) };
}

/** The state after an operator's command. It only notes what is to be done: the steps that follow do it. */
export function applyStreamCommand<Event, State extends StreamState>(
  definition: StreamDefinition<Event, State>,
  wanted: Wanted,
  state: State,
  command: Command,
  now: number,
): State {
  const unit = unitOf(definition);
  const damage = describeDamage(state, definition);
  switch (command.name) {
    case "audit": {
      const { range, sample } = command;
      const jobs = planAudit(definition, state, wanted, { cause: "command", range, sample });
      return { ...state, audits: [...state.audits, ...jobs] };
    }
    case "rebuild":
      if (!definition.projection) throw new RefusedError("Nothing is projected from this source's events.");
      if (damage) throw new RefusedError(damage);
      // A reread under way ends in new tables too.
      return state.rebuild?.rereadFrom != null ? state : { ...state, rebuild: newRebuild() };
    case "reread": {
      const stored = command.range ? storedPart(state, wanted, command.range) : storedPositions(state, wanted);
      const [from] = stored[0] ?? [];
      if (from === undefined) return state;
      if (!isChained(definition.log)) return { ...state, rereads: union(state.rereads, stored) };
      return { ...state, rebuild: newRebuild(Math.min(from, state.rebuild?.rereadFrom ?? from)) };
    }
    case "drop":
      if (!definition.filters || definition.log.open) throw new RefusedError("This source can only be dropped whole.");
      return beginDrop(state, wanted, command.filters);
    case "accept":
    case "unaccept":
      if (isChained(definition.log)) {
        throw new RefusedError(`What follows depends on every ${unit}, so none can be given up on.`);
      }
      return command.name === "accept"
        ? accept(state, wanted, definition, command, now)
        : unaccept(state, wanted, command.range);
    default:
      throw new RefusedError(`This source has no ${command.name}.`);
  }
}

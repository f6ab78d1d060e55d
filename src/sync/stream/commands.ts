import type { Command } from "../../core/commands.ts";
import { RefusedError } from "../../core/errors.ts";
import { intersect, type Range, subtract, union } from "../../core/ranges.ts";
import { planAudit, storedPart } from "./audit.ts";
import { boundsOf, filterCoverage, heldPositions, lossesWithin, skipTo, type Wanted, withLoss } from "./coverage.ts";
import type { StreamDefinition } from "./definition.ts";
import { beginDrop } from "./drop.ts";
import { ALL_NUMBERS } from "./findings.ts";
import { newRebuild, type StreamState, withoutMismatches } from "./state.ts";

/** Gives up only on what is missing or disputed now: not on positions yet to come, nor on filters yet to be added. */
function accept<State extends StreamState>(
  before: State,
  wanted: Wanted,
  unit: string,
  { range, reason }: Command & { name: "accept" },
  at: number,
): State {
  const disputed = intersect(before.audit?.wrong[unit] ?? [], [range]);
  let state = before;
  for (const filter of wanted.filters) {
    const missing = intersect(filterCoverage(before, boundsOf(wanted, filter), filter).missing, [range]);
    for (const gap of union(missing, disputed)) state = withLoss(state, { range: gap, reason, at, filters: [filter] });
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

const isChained = ({ log }: { log: { chained?: boolean; keysPerPosition?: number } }): boolean =>
  log.chained === true || log.keysPerPosition === 0;

/** The state after an operator's command. It only notes what is to be done: the steps that follow do it. */
export function applyStreamCommand<Event, State extends StreamState>(
  definition: StreamDefinition<Event, State>,
  wanted: Wanted,
  state: State,
  command: Command,
  now: number,
): State {
  const unit = definition.unit ?? "position";
  switch (command.name) {
    case "audit": {
      const { range, sample } = command;
      const jobs = planAudit(definition, state, wanted, { cause: "command", range, sample });
      return { ...state, audits: [...state.audits, ...jobs] };
    }
    case "rebuild":
      if (!definition.projection) throw new RefusedError("Nothing is projected from this source's events.");
      // A reread under way ends in new tables too.
      return state.rebuild?.rereadFrom != null ? state : { ...state, rebuild: newRebuild() };
    case "reread": {
      const stored = command.range ? storedPart(state, wanted, command.range) : heldPositions(state, wanted);
      const [from] = stored[0] ?? [];
      if (from === undefined) return state;
      if (!isChained(definition)) return { ...state, rereads: union(state.rereads, stored) };
      return { ...state, rebuild: newRebuild(Math.min(from, state.rebuild?.rereadFrom ?? from)) };
    }
    case "drop":
      if (!definition.filters || definition.log.open) throw new RefusedError("This source can only be dropped whole.");
      return beginDrop(state, wanted, command.filters);
    case "accept":
    case "unaccept":
      if (isChained(definition)) {
        throw new RefusedError(`What follows depends on every ${unit}, so none can be given up on.`);
      }
      return command.name === "accept"
        ? accept(state, wanted, unit, command, now)
        : unaccept(state, wanted, command.range);
    default:
      throw new RefusedError(`This source has no ${command.name}.`);
  }
}

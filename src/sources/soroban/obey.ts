import type { Command } from "../../engine/commands.ts";
import { RefusedError } from "../../engine/errors.ts";
import { intersect, type Range, type Ranges, subtract, union } from "../../engine/ranges.ts";
import { lostRanges, newAudit, REBUILD, type SorobanState, skipTo, storedRanges, type Wanted } from "./state.ts";

function storedWithin(state: SorobanState, range: Range = [0, state.cursor + 1]): Ranges {
  const stored = intersect(storedRanges(state), [range]);
  if (stored.length === 0) throw new RefusedError("No ledger in that range is stored.");
  return stored;
}

/** The state once these ledgers need no further reading. The last of them sets off the rebuild. */
export function withoutRereads(state: SorobanState, done: Ranges, { projected }: Wanted): SorobanState {
  const rereads = subtract(state.rereads, done);
  const ended = projected && state.rereads.length > 0 && rereads.length === 0;
  return { ...state, rereads, holes: subtract(state.holes, done), rebuild: ended ? REBUILD : state.rebuild };
}

function accept(before: SorobanState, [from, to]: Range, reason: string, at: number, wanted: Wanted): SorobanState {
  const holes = intersect(before.holes, [[from, to]]).map((range) => ({ range, reason, at }));
  const state = withoutRereads({ ...before, lost: [...before.lost, ...holes] }, [[from, to]], wanted);
  const next = Math.min(to, (state.head ?? 0) + 1);
  if (from <= state.cursor + 1 && next > state.cursor + 1) {
    // Positions are wrong after a gap until they have been read afresh.
    return { ...skipTo(state, next, reason, at), bootstrap: wanted.projected ? { reason, carry: null } : null };
  }
  if (intersect(before.rereads, [[from, to]]).length > 0) return state;
  throw new RefusedError(
    `Nothing is known to be missing there. The next ledger to read is ${state.cursor + 1}, and a range must include it.`,
  );
}

function unaccept(state: SorobanState, range: Range): SorobanState {
  const holes = intersect(lostRanges(state), [range]);
  if (holes.length === 0) throw new RefusedError("Nothing in that range was accepted as lost.");
  return {
    ...state,
    lost: state.lost.flatMap((loss) => subtract([loss.range], holes).map((rest) => ({ ...loss, range: rest }))),
    holes: union(state.holes, holes),
    rereads: union(state.rereads, holes),
  };
}

export function obeySoroban(current: SorobanState, command: Command, now: number, wanted: Wanted): SorobanState {
  const state = { ...current, notice: null };
  switch (command.name) {
    case "reread":
      return { ...state, rereads: union(state.rereads, storedWithin(state, command.range)) };
    case "audit":
      return { ...state, auditing: newAudit(command.range && storedWithin(state, command.range), command.sample) };
    case "accept":
      return accept(state, command.range, command.reason, now, wanted);
    case "unaccept":
      return unaccept(state, command.range);
    case "rebuild":
      if (!wanted.projected) throw new RefusedError("Nothing is projected from this source's events.");
      return { ...state, rebuild: REBUILD };
    case "bootstrap":
      return { ...state, bootstrap: { reason: command.reason, carry: null } };
  }
}

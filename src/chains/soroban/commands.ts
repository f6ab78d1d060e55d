import type { Command } from "../../core/commands.ts";
import { RefusedError } from "../../core/errors.ts";
import { intersect, type Range, subtract, union } from "../../core/ranges.ts";
import { storedPart } from "../../sync/stream/audits.ts";
import { type OwnCommand, obeyTended } from "../../sync/stream/chores.ts";
import { lostRanges } from "../../sync/stream/state.ts";
import { sorobanAudit } from "./audit.ts";
import { type SorobanState, skipTo, type Wanted, withoutRereads } from "./state.ts";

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

function changesFor(state: SorobanState, command: OwnCommand, now: number, wanted: Wanted): Partial<SorobanState> {
  switch (command.name) {
    case "reread":
      return {
        rereads: union(state.rereads, storedPart(state, command.range ?? [0, state.cursor + 1])),
        // A rebuild may be stuck at the very events, and another follows the reread.
        chores: state.chores.filter(({ name }) => name === "purge"),
      };
    case "accept":
      return accept(state, command.range, command.reason, now, wanted);
    case "unaccept":
      return unaccept(state, command.range);
    case "bootstrap":
      return { bootstrap: { reason: command.reason, carry: null } };
  }
}

export function applySorobanCommand(state: SorobanState, command: Command, now: number, wanted: Wanted): SorobanState {
  if (command.name === "rebuild" && !wanted.projected) {
    throw new RefusedError("Nothing is projected from this source's events.");
  }
  return obeyTended(
    state,
    command,
    (own) => changesFor(state, own, now, wanted),
    (_, { range, sample }) => sorobanAudit(range ? storedPart(state, range) : null, { sample }),
  );
}

import type { Command } from "../../core/commands.ts";
import { RefusedError } from "../../core/errors.ts";
import { intersect, type Ranges, subtract, union } from "../../core/ranges.ts";
import { storedPart } from "../../sync/stream/audits.ts";
import { emptyTended, type OwnCommand, obeyTended, type TendedState } from "../../sync/stream/chores.ts";
import type { Loss } from "../../sync/stream/state.ts";
import type { Bookmark } from "./snapshot.ts";

export type LogChore =
  /** Forget what follows this offset, provided that the participant can send it again. */
  | { name: "rewind"; to: number }
  | { name: "trim" }
  /** Project the stored events that follow this number. */
  | { name: "replay"; after: number };

export type BootstrapChore =
  | { name: "bootstrap"; reason: string }
  /** Add the contracts that were active at the offset. */
  | { name: "snapshot"; offset: number; from: Bookmark | null }
  /** Archive those of ours that were not. */
  | { name: "sweep"; offset: number; table: string; after: number }
  /** Go on from the offset. The loss is `certain`, or else holds only if there are events after `eventsBefore`. */
  | { name: "resume"; offset: number; loss: Loss; certain: boolean; eventsBefore: number };

export interface CantonState extends TendedState<LogChore | BootstrapChore> {
  /** Digests of the party and templates that the events were read for, and of the mapping that made the rows. */
  scope: string | null;
  mapping: string | null;
  /** The number of the last stored event. */
  events: number;
  /** The latest bootstrap. Offsets before it may be another participant's, so nothing before it is read again. */
  floor: { offset: number; events: number };
  /** Offsets whose contracts an operator has exempted from the protocol's check. */
  waived: Ranges;
}

export const EMPTY_STATE: CantonState = {
  ...emptyTended(1),
  scope: null,
  mapping: null,
  events: 0,
  floor: { offset: 0, events: 0 },
  waived: [],
};

function rewindPoint(state: CantonState, range: readonly [number, number] | undefined): number {
  if (!range) return 0;
  const to = (storedPart(state, range)[0]?.[0] as number) - 1;
  if (to >= state.floor.offset) return to;
  throw new RefusedError(`Offsets up to ${state.floor.offset} lie before a bootstrap. Reread after it, or everything.`);
}

function changesFor(state: CantonState, command: OwnCommand): Partial<CantonState> {
  // The newest command goes first, as it may be the cure for a chore that is stuck.
  const first = (chore: LogChore | BootstrapChore) => ({ chores: [chore, ...state.chores] });
  switch (command.name) {
    case "accept":
      if (command.range[1] > state.cursor + 1) {
        throw new RefusedError("A ledger cannot be read on past a gap. Bootstrap from the active contracts.");
      }
      // Or it would excuse, unseen, whatever is found there later.
      if (!state.fault) throw new RefusedError("Nothing has been found wrong, so there is nothing to accept.");
      return { waived: union(state.waived, [command.range]) };
    case "unaccept":
      if (intersect(state.waived, [command.range]).length === 0) {
        throw new RefusedError("Nothing in that range was accepted.");
      }
      return { waived: subtract(state.waived, [command.range]) };
    case "reread":
      return first({ name: "rewind", to: rewindPoint(state, command.range) });
    case "bootstrap":
      return first({ name: "bootstrap", reason: command.reason });
  }
}

export function applyCommand(stored: CantonState | null, command: Command): CantonState {
  const state = stored ?? EMPTY_STATE;
  return obeyTended(state, command, (own) => changesFor(state, own));
}

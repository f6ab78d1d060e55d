import type { Command } from "../../core/commands.ts";
import { RefusedError } from "../../core/errors.ts";
import { contains, intersect, type Range, type Ranges, subtract, union } from "../../core/ranges.ts";
import { EVERYTHING } from "../../sync/stream/coverage.ts";
import type { StreamStep } from "../../sync/stream/definition.ts";
import { type Loss, newRebuild, type StreamState } from "../../sync/stream/state.ts";
import { type StreamStateV1, upgradeStreamState } from "../../sync/stream/upgrade.ts";
import type { LedgerEvent } from "./schema.ts";
import type { Bookmark } from "./snapshot.ts";

/** What a bootstrap began with. One that version 1 began has none. */
export type Origin = Pick<CantonState, "scope" | "participant">;

export type BootstrapJob =
  /** Choose the offset, and queue the jobs below. */
  | { name: "bootstrap"; reason: string }
  /** Empty `ledger_snapshot`. */
  | { name: "clear" }
  /** Add the contracts that were active at the offset. */
  | { name: "snapshot"; offset: number; from: Bookmark | null }
  /** Archive those of ours that were not. */
  | { name: "sweep"; offset: number; table: string; after: number }
  /** Go on from the offset. The loss is `certain`, or else holds only if there are events after `eventsBefore`. */
  | { name: "resume"; offset: number; loss: Loss; certain: boolean; eventsBefore: number; origin?: Origin };

export interface CantonState extends StreamState {
  /** A digest of the party and templates that the events were read for. */
  scope: string | null;
  /** A digest of the id of the participant that the offsets belong to. Null until one has given its id. */
  participant: string | null;
  /** The offset of the latest bootstrap. Those before it may be another participant's, so none is read again. */
  bootstrappedAt: number;
  /** Done in order, and before anything new is read. */
  jobs: BootstrapJob[];
  /** Offsets whose contracts an operator has exempted from the protocol's check. */
  waived: Ranges;
  /** The same of earlier ledgers. Their offsets may recur, so each holds only for the contracts up to a number. */
  formerWaivers?: { waived: Ranges; lastKey: number }[];
}

export type CantonStep = StreamStep<LedgerEvent, CantonState>;

export const INITIAL_STATE = { scope: null, participant: null, bootstrappedAt: 0, jobs: [], waived: [] };

export function isWaived(state: CantonState, contract: { number: number; createdOffset: number }): boolean {
  const former = state.formerWaivers?.filter(({ lastKey }) => contract.number <= lastKey) ?? [];
  return [state, ...former].some(({ waived }) => contains(waived, contract.createdOffset));
}

/** For a move to another ledger: what has been accepted stays so, but exempts no contract that is yet to come. */
export function closeWaivers({ waived, formerWaivers = [], lastKey }: CantonState): Partial<CantonState> {
  return { waived: [], formerWaivers: [...formerWaivers, { waived, lastKey }] };
}

function accept(state: CantonState, range: Range): CantonState {
  if (range[1] > state.cursor + 1) {
    // An earlier ledger may have reached higher offsets, and one of its contracts may be what is wrong.
    if (state.fault && state.formerWaivers) {
      return { ...state, formerWaivers: [...state.formerWaivers, { waived: [range], lastKey: state.lastKey }] };
    }
    throw new RefusedError("A ledger cannot be read on past a gap. Bootstrap from the active contracts.");
  }
  // A waiver given in advance would hide a mismatch that nobody has looked at.
  if (!state.fault) throw new RefusedError("Nothing has been found wrong, so there is nothing to accept.");
  return { ...state, waived: union(state.waived, [range]) };
}

function unaccept(state: CantonState, range: Range): CantonState {
  const all = [state, ...(state.formerWaivers ?? [])].map(({ waived }) => waived);
  if (intersect(union(...all), [range]).length === 0) throw new RefusedError("Nothing in that range was accepted.");
  const formerWaivers = state.formerWaivers?.map((former) => ({ ...former, waived: subtract(former.waived, [range]) }));
  return { ...state, waived: subtract(state.waived, [range]), formerWaivers };
}

export function applyCommand(state: CantonState, command: Command, standard: () => CantonState): CantonState {
  switch (command.name) {
    case "accept":
      return accept(state, command.range);
    case "unaccept":
      return unaccept(state, command.range);
    case "reread": {
      const first = state.bootstrappedAt + 1;
      if (state.jobs.length > 0) throw new RefusedError("A bootstrap is under way.");
      if (command.range && command.range[0] < first && first > 1) {
        throw new RefusedError(`Offsets up to ${state.bootstrappedAt} lie before a bootstrap. Reread after it.`);
      }
      const { rebuild } = standard();
      // With no offset to read, nothing would check the copy of the log before it replaced the log.
      if (first > state.cursor) return state;
      return { ...state, rebuild: rebuild && newRebuild(Math.max(first, rebuild.rereadFrom ?? first)) };
    }
    case "bootstrap": {
      // It goes first, and ends a reread, since it may be the cure for either of them being stuck.
      const rebuild = state.rebuild?.rereadFrom ? null : state.rebuild;
      return { ...state, rebuild, jobs: [{ name: "bootstrap", reason: command.reason }, ...state.jobs] };
    }
    default:
      return standard();
  }
}

interface StateV1 extends StreamStateV1<{ name: string; to?: number; tables?: string[] }> {
  scope: string | null;
  mapping: string | null;
  events: number;
  floor: { offset: number };
  waived: Ranges;
}

export function upgradeState(stored: unknown): CantonState {
  const old = stored as StateV1;
  const state = upgradeStreamState(old, [EVERYTHING], () => ({ kind: "contract", number: 0 }));
  const has = (job: string) => old.chores.some(({ name }) => name === job);
  const jobs = old.chores.filter(
    ({ name, tables }) =>
      ["bootstrap", "snapshot", "sweep", "resume"].includes(name) || tables?.[0] === "ledger_snapshot",
  );
  const upgraded: CantonState = {
    ...state,
    lastKey: old.events,
    tablesVersion: old.mapping ? { projection: old.mapping } : null,
    scope: old.scope,
    participant: null,
    bootstrappedAt: old.floor.offset,
    jobs: jobs as BootstrapJob[],
    waived: old.waived,
  };
  // The log still has events past a cursor that was moved back. A copy up to the cursor leaves them behind.
  if (has("trim")) return { ...upgraded, lastKey: 0, rebuild: newRebuild(old.cursor + 1) };
  const rewind = old.chores.find(({ name }) => name === "rewind");
  return rewind ? { ...upgraded, rebuild: newRebuild(Math.max(rewind.to ?? 0, old.floor.offset) + 1) } : upgraded;
}

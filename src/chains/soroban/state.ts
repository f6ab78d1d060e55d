import { difference } from "es-toolkit";
import { between, type Ranges, size, subtract, union } from "../../core/ranges.ts";
import type { SyncStatus } from "../../runtime/source.ts";
import { emptyTended, type TendedState, tendedStatus, withRebuild } from "../../sync/stream/chores.ts";
import { lostRanges } from "../../sync/stream/state.ts";
import { ledgerAt } from "./event-table.ts";

/** Project the stored events and snapshots that follow this position. */
type Replay = { name: "replay"; after: number };

export type Purge = { name: "purge"; contracts: string[] };

export interface SorobanState extends TendedState<Replay | Purge> {
  /** Those whose events the ledgers up to the cursor were read for. */
  contracts: readonly string[];
  /** Up to this ledger, rows that were read under an earlier config may lie ahead of the cursor. */
  rewoundFrom: number;
  /** Ledgers behind the cursor that are to be read again. */
  rereads: Ranges;
  /** Those of `rereads` that were never read: they had been accepted as lost. */
  holes: Ranges;
  bootstrap: { reason: string; carry: unknown } | null;
  /** Changes whenever projected rows do for any reason but a new event. */
  epoch: string;
  snapshots: number;
}

/** What the config asks for. */
export interface Wanted {
  contracts: readonly string[];
  startLedger: number;
  /** A protocol is projected from the events. */
  projected: boolean;
}

/** The stored state under today's config. A new contract or an earlier start has every ledger read again. */
export function currentState(stored: SorobanState | null, { contracts, startLedger, projected }: Wanted): SorobanState {
  const covers = stored && stored.start <= startLedger && contracts.every((one) => stored.contracts.includes(one));
  if (covers && (stored.cursor >= stored.start || stored.start === startLedger)) {
    const removed = difference(stored.contracts, contracts);
    if (removed.length === 0) return stored;
    return { ...stored, contracts, chores: [{ name: "purge", contracts: removed }, ...stored.chores] };
  }
  const fresh: SorobanState = {
    ...emptyTended(startLedger),
    ...{ contracts, rereads: [], holes: [], bootstrap: null, epoch: "" },
    rewoundFrom: Math.max(stored?.cursor ?? 0, stored?.rewoundFrom ?? 0),
    snapshots: stored?.snapshots ?? 0,
  };
  return stored && projected ? withRebuild(fresh) : fresh;
}

/** The ledgers behind the cursor of which nothing is stored. */
export const gapsOf = (state: SorobanState): Ranges => union(lostRanges(state), state.holes);

export const storedRanges = (state: SorobanState): Ranges =>
  subtract(between(state.start, state.cursor + 1), gapsOf(state));

/** Moves the cursor over ledgers that were not read. Only an operator's command leads here. */
export function skipTo(state: SorobanState, next: number, reason: string, at: number): SorobanState {
  return { ...state, cursor: next - 1, lost: [...state.lost, { range: [state.cursor + 1, next], reason, at }] };
}

/** The state once these ledgers need no further reading. The last of them sets off the rebuild. */
export function withoutRereads(state: SorobanState, done: Ranges, { projected }: Wanted): SorobanState {
  const rereads = subtract(state.rereads, done);
  const rest = { ...state, rereads, holes: subtract(state.holes, done) };
  return projected && state.rereads.length > 0 && rereads.length === 0 ? withRebuild(rest) : rest;
}

/** Why the projected tables are partial just now. */
export function underway({ rebuilding, chores, bootstrap, cursor, start }: SorobanState): string | undefined {
  const after = chores.find((chore) => chore.name === "replay")?.after ?? 0;
  if (rebuilding) return `Rebuilding: ledger ${Math.max(start, ledgerAt(after))} of ${cursor}.`;
  return bootstrap ? "Bootstrapping from the contracts' current state." : undefined;
}

export function sorobanStatus(state: SorobanState): SyncStatus {
  const syncStatus = tendedStatus(state);
  const { rereads, holes } = state;
  const { missing, lost } = syncStatus.coverage;
  const hole = holes[0] && `Ledgers ${holes[0][0]} to ${holes[0][1] - 1} are missing.`;
  const unready = underway(state) ?? hole;
  return {
    ...syncStatus,
    ...(unready && { dueAt: null, through: null, underway: unready }),
    partial: underway(state),
    rereading: rereads,
    complete: syncStatus.complete && !unready && rereads.length === 0,
    missing: syncStatus.missing === null ? null : syncStatus.missing + size(holes),
    coverage: { stored: storedRanges(state), missing: union(missing, holes), lost },
  };
}

import { isEqual } from "es-toolkit";
import { between, type Ranges, size, subtract, union } from "../../engine/ranges.ts";
import type { Audit, Standing } from "../../engine/source.ts";
import { emptyStream, type StreamState, streamStanding } from "../../engine/stream/state.ts";
import { ledgerAt } from "./event-table.ts";

export interface SorobanState extends StreamState {
  /** Those whose events the ledgers up to the cursor were read for. */
  contracts: readonly string[];
  /** Up to this ledger, rows that were read under an earlier config may lie ahead of the cursor. */
  rewoundFrom: number;
  /** Ledgers behind the cursor that are to be read again. */
  rereads: Ranges;
  /** Those of `rereads` that were never read: they had been accepted as lost. */
  holes: Ranges;
  /** The position up to which a rebuild has come. It is null while the tables are being emptied. */
  rebuild: { position: number | null } | null;
  bootstrap: { reason: string; carry: unknown } | null;
  auditing: AuditJob | null;
  /** Changes whenever projected rows do for any reason but a new event. */
  epoch: string;
  snapshots: number;
  /** What a command could not do. It is reported until the next cycle or command. */
  notice: string | null;
}

export interface AuditJob extends Omit<Audit, "at"> {
  /** Ledgers whose stored events are yet to be compared with the network's; null until some have been drawn. */
  ledgers: Ranges | null;
  sample: number | null;
  carry: unknown;
}

/** What the config asks for. */
export interface Wanted {
  contracts: readonly string[];
  startLedger: number;
  /** A protocol is projected from the events. */
  projected: boolean;
}

export const REBUILD = { position: null };

export function newAudit(ledgers: Ranges | null = null, sample: number | null = null): AuditJob {
  return { ledgers, sample, carry: null, checked: 0, unchecked: [], mismatches: [] };
}

/** The stored state under today's config. A new contract or an earlier start has every ledger read again. */
export function currentState(stored: SorobanState | null, { contracts, startLedger, projected }: Wanted): SorobanState {
  const covers = stored && stored.start <= startLedger && contracts.every((one) => stored.contracts.includes(one));
  if (covers && (stored.cursor >= stored.start || stored.start === startLedger)) {
    return isEqual(stored.contracts, contracts) ? stored : { ...stored, contracts };
  }
  return {
    ...emptyStream(startLedger),
    ...{ contracts, rereads: [], holes: [], bootstrap: null, auditing: null, notice: null, epoch: "" },
    rebuild: stored && projected ? REBUILD : null,
    rewoundFrom: Math.max(stored?.cursor ?? 0, stored?.rewoundFrom ?? 0),
    snapshots: stored?.snapshots ?? 0,
  };
}

export const lostRanges = ({ lost }: SorobanState): Ranges => union(lost.map(({ range }) => range));

/** The ledgers behind the cursor of which nothing is stored. */
export const gapsOf = (state: SorobanState): Ranges => union(lostRanges(state), state.holes);

export const storedRanges = (state: SorobanState): Ranges =>
  subtract(between(state.start, state.cursor + 1), gapsOf(state));

/** Moves the cursor over ledgers that were not read. Only an operator's command leads here. */
export function skipTo(state: SorobanState, next: number, reason: string, at: number): SorobanState {
  return { ...state, cursor: next - 1, lost: [...state.lost, { range: [state.cursor + 1, next], reason, at }] };
}

/** Why the projected tables are partial just now. */
export function underway({ rebuild, bootstrap, cursor, start }: SorobanState): string | undefined {
  if (rebuild) return `Rebuilding: ledger ${Math.max(start, ledgerAt(rebuild.position ?? 0))} of ${cursor}.`;
  return bootstrap ? "Bootstrapping from the contracts' current state." : undefined;
}

export function sorobanStanding(state: SorobanState): Standing {
  const standing = streamStanding(state);
  const { rereads, holes } = state;
  const { stored, missing, lost } = standing.coverage;
  const hole = holes[0] && `Ledgers ${holes[0][0]} to ${holes[0][1] - 1} are missing.`;
  const unready = underway(state) ?? hole;
  return {
    ...standing,
    ...(unready && { dueAt: null, through: null, underway: unready }),
    complete: standing.complete && !unready && rereads.length === 0,
    missing: standing.missing === null ? null : standing.missing + size(holes),
    coverage: { stored: subtract(stored, holes), missing: union(missing, holes), lost },
  };
}

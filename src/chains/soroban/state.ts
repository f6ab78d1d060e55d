import type { Command } from "../../core/commands.ts";
import type { SyncStatus } from "../../runtime/source.ts";
import type { StreamState } from "../../sync/stream/state.ts";

export interface SorobanState extends StreamState {
  /** A bootstrap under way. `checkpoint` is the protocol's note of how far it has come. */
  bootstrap: { reason: string; checkpoint: unknown } | null;
  /** How many snapshots have been stored. */
  snapshots: number;
  /** The log may hold events of contracts that `coverage` does not name. */
  hasUnlistedEvents?: boolean;
}

export const INITIAL_STATE = { bootstrap: null, snapshots: 0 };

const BOOTSTRAPPING = "Bootstrapping from the contracts' current state.";

export function sorobanStatus(status: SyncStatus, { bootstrap }: SorobanState): SyncStatus {
  if (!bootstrap) return status;
  return { ...status, dueAt: null, through: null, complete: false, underway: BOOTSTRAPPING, partial: BOOTSTRAPPING };
}

/** @param standard What the stream engine makes of the command. */
export function applySorobanCommand(state: SorobanState, command: Command, standard: () => SorobanState): SorobanState {
  if (command.name === "bootstrap") return { ...state, bootstrap: { reason: command.reason, checkpoint: null } };
  const next = standard();
  // The skipped ledgers may have changed any account, so all are read afresh from the views.
  const skipped = command.name === "accept" && next.cursor > state.cursor;
  return skipped ? { ...next, bootstrap: { reason: command.reason, checkpoint: null } } : next;
}

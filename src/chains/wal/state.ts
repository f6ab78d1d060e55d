import type { Command } from "../../core/commands.ts";
import { RefusedError } from "../../core/errors.ts";
import { storedPart } from "../../sync/stream/audits.ts";
import { emptyTended, type OwnCommand, obeyTended, type TendedState } from "../../sync/stream/chores.ts";
import { EMPTY_LOG, type Tip } from "./format.ts";

export type WalChore =
  /** Delete everything, provided that the engine can send it all again. */
  | { name: "restart" }
  /** Store these records anew, from the engine. */
  | { name: "repair"; from: number; to: number }
  /** Project the stored records that follow. */
  | { name: "replay"; after: Tip };

export interface WalState extends TendedState<WalChore> {
  /** The log that the rows came from, once there are any. */
  logId: string | null;
  /** Of the record at the cursor. */
  hash: string;
  /** The highest `max_seq` that came with sound records. What was durable once has to arrive. */
  promised?: number;
}

export const EMPTY_STATE: WalState = { ...emptyTended(1), logId: null, hash: EMPTY_LOG.hash, promised: 0 };

function choresFor(state: WalState, command: OwnCommand): WalChore[] {
  if (command.name !== "reread") {
    throw new RefusedError(`Positions depend on every record, so a signed log has no ${command.name}.`);
  }
  if (!command.range) return [{ name: "restart" }];
  return storedPart(state, command.range).map(([from, end]) => ({ name: "repair", from, to: end - 1 }));
}

export function applyCommand(stored: WalState | null, command: Command): WalState {
  const state = stored ?? EMPTY_STATE;
  // The newest command goes first, as it may be the cure for a chore that is stuck.
  return obeyTended(state, command, (own) => ({ chores: [...choresFor(state, own), ...state.chores] }));
}

import { EVERYTHING } from "../../sync/stream/coverage.ts";
import type { StreamStep } from "../../sync/stream/definition.ts";
import { newRebuild, type StreamState } from "../../sync/stream/state.ts";
import { type StreamStateV1, upgradeStreamState } from "../../sync/stream/upgrade.ts";
import type { WalRecord } from "./verify.ts";

export interface WalState extends StreamState {
  /** The log that the rows came from, once there are any. */
  logId: string | null;
  /** The highest `max_seq` that came with sound records. What was durable once has to arrive. */
  promised: number;
}

export type WalStep = StreamStep<WalRecord, WalState>;

export const INITIAL_STATE = { logId: null, promised: 0 };

type StateV1 = StreamStateV1<{ name: string; from?: number }> & {
  logId: string | null;
  hash: string;
  promised?: number;
};

export function upgradeState(stored: unknown): WalState {
  const old = stored as StateV1;
  const state = upgradeStreamState(old, [EVERYTHING], () => ({ kind: "row", number: 0 }));
  const rereads = old.chores.flatMap(({ name, from = 1 }) => (name === "restart" || name === "repair" ? from : []));
  // Version 1 changed the log in place, so after an unfinished job the log is copied too.
  const rebuild = old.chores.length > 0 ? newRebuild(Math.min(old.cursor + 1, ...rereads)) : null;
  const hash = old.cursor > 0 ? old.hash : null;
  return { ...state, rebuild, hash, lastKey: old.cursor, logId: old.logId, promised: old.promised ?? 0 };
}

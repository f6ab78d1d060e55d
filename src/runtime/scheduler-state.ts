import type { CycleRequest } from "../core/commands.ts";
import type { Run } from "../store/run-log.ts";
import type { StepRecord } from "../store/schema.ts";
import type { BudgetScale } from "./budget.ts";

export interface CurrentStep {
  name: string;
  startedAtMs: number;
  /** What the step's last alarm returned. */
  checkpoint: unknown;
  report: StepRecord["report"];
  resumeAtMs: number;
}

/** A run of steps, under way. */
export interface CycleRun {
  request: CycleRequest;
  startedAtMs: number;
  ended: StepRecord[];
  /** Set once one of its steps has hit a limit of the platform. */
  budgetScale?: BudgetScale;
  current?: CurrentStep;
}

/** A cycle that has been asked for. */
export interface QueuedCycle {
  number: number;
  trigger: Run["trigger"];
  request: CycleRequest;
}

/** All that the coordinator keeps of its own work. */
export interface SchedulerState {
  /** Cycles are numbered from 1, and end in that order. */
  finished: number;
  cycle: (CycleRun & QueuedCycle) | null;
  queued: QueuedCycle[];
  /** The last few, newest first, so that whoever asked for a cycle can read its result while the database is down. */
  recent: Run[];
  /** The last scheduled instant that has been served. */
  lastScheduledAt: number;
  /** When cron first asked for a cycle. Files are expected from then on. */
  firstScheduledAt: number | null;
  /** A publication outside a cycle's own. */
  publishRun: CycleRun | null;
  publish: "wanted" | "failed" | null;
  /** The publications that have failed since the last that succeeded, and the latest error. */
  publishFailures: { count: number; error: string } | null;
  /** Alarms in a row that began and never ended, under the version of the Worker that was uploaded at that time. */
  interruptions: { count: number; uploadedAt: number } | null;
  /** No step runs before this, for the sake of a backup or a restore. */
  heldUntil: number;
}

const INITIAL: SchedulerState = {
  finished: 0,
  cycle: null,
  queued: [],
  recent: [],
  lastScheduledAt: 0,
  firstScheduledAt: null,
  publishRun: null,
  publish: null,
  publishFailures: null,
  interruptions: null,
  heldUntil: 0,
};

export const SCHEDULER_KEY = "scheduler";

export function loadSchedulerState(storage: SyncKvStorage): SchedulerState {
  return { ...INITIAL, ...storage.get<SchedulerState>(SCHEDULER_KEY) };
}

export function saveSchedulerState(storage: SyncKvStorage, state: SchedulerState): void {
  storage.put(SCHEDULER_KEY, state);
}

/** The first release's format, under its names. */
interface StateV1 extends Pick<SchedulerState, "finished" | "queued" | "recent" | "publish"> {
  cycle: (Omit<CycleRun, "current"> & QueuedCycle & { current?: CurrentStep & { carry: unknown } }) | null;
  slot: number;
  interlude: unknown;
}

const KEY_V1 = "agenda";

/** A cycle that was under way goes on from its checkpoint. A publication outside a cycle begins again. */
export function migrateSchedulerState(storage: SyncKvStorage): void {
  const old = storage.get<StateV1>(KEY_V1);
  if (!old) return;
  const { finished, queued, recent } = old;
  const publish = old.interlude ? "wanted" : old.publish;
  const state: SchedulerState = { ...INITIAL, finished, queued, recent, publish, lastScheduledAt: old.slot };
  if (old.cycle) {
    const { number, trigger, request, startedAtMs, ended, current } = old.cycle;
    state.cycle = { number, trigger, request, startedAtMs, ended };
    if (current) {
      const { carry, ...step } = current;
      state.cycle.current = { ...step, checkpoint: carry };
    }
  }
  saveSchedulerState(storage, state);
  storage.delete(KEY_V1);
}

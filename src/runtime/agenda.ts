import type { CycleRequest } from "../core/commands.ts";
import type { Run } from "../store/run-log.ts";
import type { StepRecord } from "../store/schema.ts";
import type { Shrinkage } from "./limits.ts";

/** A run of steps, under way. */
export interface Pass {
  request: CycleRequest;
  startedAtMs: number;
  ended: StepRecord[];
  /** Set once one of its steps has hit a limit of the cloud. */
  shrinkage?: Shrinkage;
  current?: { name: string; startedAtMs: number; carry: unknown; report: StepRecord["report"]; resumeAtMs: number };
}

/** A cycle that has been asked for. */
export interface Order {
  number: number;
  trigger: Run["trigger"];
  request: CycleRequest;
}

/** All that the coordinator keeps of its own work. */
export interface Agenda {
  /** Cycles are numbered from 1, and end in that order. */
  finished: number;
  cycle: (Pass & Order) | null;
  queued: Order[];
  /** The last few, newest first, by their cycle numbers. Whoever asked for one can read it even if D1 is down. */
  recent: Run[];
  /** The last scheduled instant that has been served. */
  slot: number;
  /** Publishing outside a cycle's own turn. */
  interlude: Pass | null;
  publish: "wanted" | "failed" | null;
  /** Turns in a row that began and never ended. */
  cutShort: number;
  /** The value of `ON_DEMAND` when the last cycle was asked for. */
  askedUnder: string | null;
}

export const NEW_AGENDA: Agenda = {
  finished: 0,
  cycle: null,
  queued: [],
  recent: [],
  slot: 0,
  interlude: null,
  publish: null,
  cutShort: 0,
  askedUnder: null,
};

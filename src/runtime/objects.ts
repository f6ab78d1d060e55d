// What the Worker and the objects may ask of one another.

import type { Command, CycleRequest, RunScope } from "../core/commands.ts";
import type { SchemaOptions } from "../store/apply-schema.ts";
import type { Activity } from "./activity.ts";
import type { Latest } from "./latest.ts";
import type { SchedulerState } from "./scheduler-state.ts";

/** The work that a command set off is over once `runsSettled` reaches `run`. */
export type CommandResult = { run: number } | { refused: string };

export interface SourceObjectApi extends Rpc.DurableObjectBranded {
  /** Asks for a step now. Cron does this every minute, which also makes up for any alarm that was lost. */
  wake(sourceId: string): Promise<void>;
  /** Returns once the step under way has ended. No other begins before the next `wake`. */
  pause(): Promise<void>;
  /**
   * Returns once the step under way has ended. No other begins before that time, in Unix seconds, or a later call's.
   */
  hold(until: number): Promise<void>;
  /** Has whatever failed or halted tried again. The source is at rest once `runsSettled` reaches the result. */
  retry(sourceId: string, scope?: RunScope): Promise<number>;
  /** Stores the command with its effect on the state, and sets the source to work. All but an audit lift a halt. */
  applyCommand(sourceId: string, command: Command, scope?: RunScope): Promise<CommandResult>;
  activity(): Activity;
  /** The values at upstream's head, read at most once every few seconds. */
  latest(sourceId: string): Promise<Latest>;
  /** Discards all that the object remembers of the source's data, which is being dropped. */
  forget(): Promise<void>;
  /** A hub has a new subscriber, and wants to hear of commits again. */
  announceAgain(): void;
}

export interface HubApi extends Rpc.DurableObjectBranded {
  /** The source has committed. Says whether the hub has any subscriber to it. */
  committed(sourceId: string): Promise<boolean>;
}

export interface AlertsApi {
  /** Asks for a check of the alerts now. Says whether one is stale, which any commit may end. */
  wakeAlerts(): Promise<boolean>;
}

export interface CoordinatorApi extends Rpc.DurableObjectBranded {
  /** Makes the database fit the config once, however many ask at the same time. */
  migrate(options?: SchemaOptions): Promise<string[]>;
  schedulerState(): SchedulerState;
  /** Cron's call. A scheduled instant that passes during a whole cycle is served by that cycle. */
  tick(): Promise<void>;
  /** Starts a cycle, or queues one behind the cycle under way. Returns the number that it will have. */
  requestCycle(request?: CycleRequest): Promise<number>;
  /** A source has stored history, which the files should show without waiting for the next cycle. */
  backfillFinished(): Promise<void>;
  /** Returns once the alarm under way has ended. No other does any work before that time, in Unix seconds. */
  hold(until: number): Promise<void>;
  /** What the cycle's steps keep in its storage, as JSON for a backup. */
  exportMemory(): string;
  importMemory(json: string): void;
  /** Returns once the alarm under way has ended. No other does any work before the next tick or request. */
  pause(): Promise<void>;
}

// What the Worker and the objects may ask of one another.

import type { Command, CycleRequest, RunScope } from "../core/commands.ts";
import type { SchemaOptions } from "../store/apply-schema.ts";
import type { Activity } from "./activity.ts";
import type { SchedulerState } from "./scheduler-state.ts";

/** The work that a command set off is over once `runsSettled` reaches `run`. */
export type CommandResult = { run: number } | { refused: string };

export interface SourceObjectApi extends Rpc.DurableObjectBranded {
  /** Asks for a step now. Cron does this every minute, which also makes up for any alarm that was lost. */
  wake(sourceId: string): Promise<void>;
  /** Returns once the step under way has ended. No other begins before the next `wake`. */
  pause(): Promise<void>;
  /** Has whatever failed or halted tried again. The source is at rest once `runsSettled` reaches the result. */
  retry(sourceId: string, scope?: RunScope): Promise<number>;
  /** Stores the command with its effect on the state, and sets the source to work. All but an audit lift a halt. */
  applyCommand(sourceId: string, command: Command, scope?: RunScope): Promise<CommandResult>;
  activity(): Activity;
  /** Discards all that the object remembers of the source's data, which is being dropped. */
  forget(): Promise<void>;
  /** A hub has a new subscriber, and wants to hear of commits again. */
  announceAgain(): void;
}

export interface HubApi extends Rpc.DurableObjectBranded {
  /** The source has committed. Says whether the hub has any subscriber to it. */
  committed(sourceId: string): Promise<boolean>;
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
  /** Returns once the alarm under way has ended. No other does any work before the next tick or request. */
  pause(): Promise<void>;
}

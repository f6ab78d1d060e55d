import { messageOf } from "../core/errors.ts";
import type { Mark } from "../core/freshness.ts";
import type { Settings, Variables } from "../core/settings.ts";
import { uploadTime } from "../core/version.ts";
import type { Progress } from "../store/progress.ts";
import type { Moment, Source, SyncStatus } from "./source.ts";

export function identityConflict(source: Source, progress: Progress): string | null {
  if (progress.state === null || progress.identity === source.identity) return null;
  return (
    `The rows of ${source.id} were read from ${progress.identity}, but the config now says ${source.identity}. ` +
    "Change it back, or give the source a new id."
  );
}

function variablesProblem(source: Source, env: Variables): string | null {
  try {
    source.checkVariables(env);
    return null;
  } catch (error) {
    return messageOf(error);
  }
}

/** A source as D1 has it at one moment. Health, answers and files all take their freshness from here. */
export class SourceView<State = unknown> {
  readonly source: Source<State>;
  readonly progress: Progress | undefined;
  readonly state: State | null;
  readonly moment: Moment;
  readonly maxLagSeconds: number;
  /** Why the source cannot run with these variables. */
  readonly unconfigured: string | null;
  /** Why the source refuses to go on. */
  readonly halt: string | null;
  #syncStatus: SyncStatus | undefined;

  constructor(source: Source<State>, progress: Progress | undefined, env: Variables, settings: Settings, now: number) {
    const conflict = progress ? identityConflict(source, progress) : null;
    this.source = source;
    this.progress = progress;
    // Another network's rows are not this source's data.
    this.state = conflict ? null : ((progress?.state ?? null) as State | null);
    this.moment = { now, settings, updatedAt: progress?.updatedAt ?? 0, uploadedAt: uploadTime(env) };
    this.maxLagSeconds = settings.MAX_LAG ?? source.maxLagSeconds;
    this.unconfigured = variablesProblem(source, env);
    this.halt = conflict ?? (progress?.halted ? progress.problem : null);
  }

  get syncStatus(): SyncStatus {
    this.#syncStatus ??= this.source.syncStatus(this.state, this.moment);
    return this.#syncStatus;
  }

  /** The mark of the whole source, or of the part of it that `syncStatus` describes. */
  mark({ through, dueAt, complete, fault }: SyncStatus = this.syncStatus): Mark {
    const untrusted = dueAt === null || this.unconfigured || this.halt || fault;
    return { through, dueAt, complete, staleAt: untrusted ? 0 : dueAt + this.maxLagSeconds };
  }
}

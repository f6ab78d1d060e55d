import { messageOf } from "../core/errors.ts";
import type { Mark } from "../core/freshness.ts";
import type { Settings, Variables } from "../core/settings.ts";
import { uploadTime } from "../core/version.ts";
import type { Progress } from "../store/progress.ts";
import type { Moment, Source, SyncStatus } from "./source.ts";

/**
 * A stored progress row as today's source understands it, for readers and the writer alike: its state is upgraded to
 * the source's version. With a `conflict` the stored state is not this source's to use, and is left out.
 */
export function openProgress(source: Source, stored: Progress): { progress: Progress; conflict: string | null } {
  const { id, identity, stateVersion = 1 } = source;
  const progress = { ...stored, stateVersion };
  const refuse = (conflict: string) => ({ progress: { ...progress, state: null }, conflict });
  if (stored.dropping)
    return refuse(`${id} is being dropped. If that was interrupted, run \`tidemark drop ${id}\` again.`);
  if (stored.state === null) return { progress, conflict: null };
  if (stored.identity !== identity) {
    return refuse(
      `The rows of ${id} were read from ${stored.identity}, but the config now says ${identity}. ` +
        `Change it back, give the source a new id, or delete its rows with \`tidemark drop ${id}\`.`,
    );
  }
  if (stored.stateVersion === stateVersion) return { progress, conflict: null };

  const versions = `The stored state of ${id} is of version ${stored.stateVersion}, and this code knows ${stateVersion}.`;
  if (stored.stateVersion > stateVersion) return refuse(`${versions} Deploy the newer code again.`);
  if (!source.upgradeState) return refuse(`${versions} Give the source an upgradeState.`);
  return { progress: { ...progress, state: source.upgradeState(stored.state, stored.stateVersion) }, conflict: null };
}

/** The lag beyond which the source is stale. */
export const maxLagSeconds = (source: Source, settings: Settings): number => settings.MAX_LAG ?? source.maxLagSeconds;

function variablesProblem(source: Source, env: Variables): string | null {
  try {
    source.checkVariables(env);
    return null;
  } catch (error) {
    return messageOf(error);
  }
}

/** A source as the database has it at one moment. Health, answers and files all take their freshness from here. */
export class SourceView<State = unknown> {
  readonly source: Source<State>;
  readonly progress: Progress | undefined;
  readonly state: State | null;
  readonly moment: Moment;
  readonly maxLagSeconds: number;
  /** Why the source cannot run with these variables. */
  readonly unconfigured: string | null;
  /** Why the stored state is not this source's to use. */
  readonly conflict: string | null;
  /** Why the source refuses to go on. */
  readonly halt: string | null;
  #syncStatus: SyncStatus | undefined;

  constructor(source: Source<State>, stored: Progress | undefined, env: Variables, settings: Settings, now: number) {
    const { progress, conflict } = stored ? openProgress(source, stored) : {};
    this.source = source;
    this.progress = progress;
    this.state = (progress?.state ?? null) as State | null;
    this.moment = { now, settings, updatedAt: progress?.updatedAt ?? 0, uploadedAt: uploadTime(env) };
    this.maxLagSeconds = maxLagSeconds(source, settings);
    this.unconfigured = variablesProblem(source, env);
    this.conflict = conflict ?? null;
    this.halt = conflict ?? (progress?.halted ? progress.problem : null);
  }

  /** Names the source's stored rows as they are now. Null if it has none, or they have since been edited by hand. */
  get rowsVersion(): string | null {
    return this.progress && !this.progress.edited ? this.progress.revision : null;
  }

  get syncStatus(): SyncStatus {
    this.#syncStatus ??= this.source.syncStatus(this.state, this.moment);
    return this.#syncStatus;
  }

  /** It is halted, disputed by an audit or without an endpoint, so its data is stale however recent. */
  get isFaulty(): boolean {
    return Boolean(this.halt || this.unconfigured || this.syncStatus.fault);
  }

  /** The mark of the whole source, or of the part of it that `syncStatus` describes. */
  mark({ through, dueAt, complete, fault, rebuilding }: SyncStatus = this.syncStatus): Mark {
    const untrusted = dueAt === null || this.unconfigured || this.halt || fault;
    const staleAt = untrusted ? 0 : dueAt + this.maxLagSeconds;
    return { through, dueAt, complete, staleAt, ...(rebuilding && { rebuilding: true }) };
  }
}

// A rebuild projects the stored events into staged copies of the tables, and swaps those in with one commit.
import { delay, isEqual } from "es-toolkit";
import { digest } from "../../core/digest.ts";
import { HaltError } from "../../core/errors.ts";
import { between } from "../../core/ranges.ts";
import { NEVER } from "../../core/time.ts";
import type { Host } from "../../runtime/source.ts";
import { RowCache } from "../../store/row-cache.ts";
import type { Table } from "../../store/table.ts";
import { stage, staged, swap, unstage } from "../../store/write.ts";
import { affordablePieces } from "./affordable-pieces.ts";
import { auditsAfterRebuild } from "./audit.ts";
import type { StreamDefinition, StreamStep } from "./definition.ts";
import { readLimit } from "./event-log.ts";
import { ingest, projectEvents, readRange } from "./ingest.ts";
import { forgetUndo, tablesSchema } from "./rollback.ts";
import { NO_PROJECTION, newRebuild, type Rebuild, type StreamState, type TablesVersion } from "./state.ts";

export async function tablesVersion(
  { projection }: Pick<StreamDefinition<never>, "projection">,
  filters: readonly string[],
  host: Host,
): Promise<TablesVersion> {
  if (!projection) return NO_PROJECTION;
  const version = typeof projection.version === "function" ? await projection.version(host) : projection.version;
  return {
    projection: await digest(JSON.stringify(version ?? null)),
    schema: await tablesSchema(projection),
    filters: filters.toSorted(),
  };
}

export function matchesVersion(stored: TablesVersion, current: TablesVersion): boolean {
  return isEqual({ ...current, ...stored }, current);
}

/** The whole batches that follow a key, as many as the step has room for. */
export function readStored<Event, State extends StreamState>(
  { log, db, budget }: StreamStep<Event, State>,
  afterKey: number,
  throughKey: number,
): Promise<Event[]> {
  return log.readBatches(db, afterKey, throughKey, readLimit(budget));
}

class Rebuilder<Event, State extends StreamState> {
  readonly #step: StreamStep<Event, State>;
  readonly #version: TablesVersion;
  readonly #rereadFrom: number | null;
  readonly #tables: Table[];

  constructor(step: StreamStep<Event, State>, version: TablesVersion, { rereadFrom }: Rebuild) {
    const { projection, log } = step.definition;
    this.#step = step;
    this.#version = version;
    this.#rereadFrom = rereadFrom;
    this.#tables = [...(projection?.tables ?? []), ...(rereadFrom === null ? [] : [log.table])];
  }

  async run(): Promise<void> {
    const step = this.#step;
    const { log, db } = step;
    if (!isEqual(step.state.rebuild?.version, this.#version)) {
      await step.commit({ rebuild: { ...newRebuild(this.#rereadFrom), version: this.#version } }, stage(this.#tables));
    }
    const lastKept = this.#rereadFrom === null ? undefined : await log.lastAt(db, this.#rereadFrom - 1);
    const throughKey = this.#rereadFrom === null ? log.endKey(step.state) : lastKept ? log.key(lastKept) : -1;

    for (const _ of affordablePieces(step.host.meter)) {
      const { rebuild } = step.state;
      if (!rebuild) return;
      const advanced = (await this.#replaySome(rebuild, throughKey)) || (await this.#rereadSome(rebuild));
      if (!advanced) return this.#swap(rebuild);
      // Local workerd looks at its sockets only when it is idle, and a rebuild that never waits would shut them out.
      await delay(1);
    }
  }

  /** Projects the next stored events, with no request. False if there are none. */
  async #replaySome(rebuild: Rebuild, throughKey: number): Promise<boolean> {
    const step = this.#step;
    const { checkpoint } = rebuild;
    if (checkpoint.lastKey >= throughKey) return false;
    const events = await (step.driver.readStored?.(checkpoint, throughKey, step) ??
      readStored(step, checkpoint.lastKey, throughKey));
    if (events.length === 0) return false;

    const rows = new RowCache(step.host.stagedDb(this.#tables));
    const { applied, writes } = await projectEvents(step, events, rows);
    const copied = this.#rereadFrom === null ? [] : await step.log.append(applied);
    const next = { ...rebuild, checkpoint: step.log.checkpointAt(applied.at(-1), checkpoint) };
    await step.commit({ rebuild: next }, [...staged([...copied, ...rows.writes()]), ...writes]);
    return true;
  }

  /** Reads the next page from upstream into the staged log and tables. False once they are as far as the live ones. */
  async #rereadSome(rebuild: Rebuild): Promise<boolean> {
    const step = this.#step;
    const { state, log } = step;
    if (this.#rereadFrom === null) return false;
    // A hash ties the next page to the last event kept. Without one, positions that held nothing can be passed over.
    const cursor = Math.max(rebuild.checkpoint.cursor, rebuild.checkpoint.hash ? 0 : this.#rereadFrom - 1);
    const before = { ...rebuild.checkpoint, cursor, lastKey: Math.max(0, rebuild.checkpoint.lastKey) };
    if (cursor >= state.cursor) return false;
    try {
      const page = await readRange(step, before, state.cursor);
      const { events, rows, writes, checkpoint, halt } = await ingest(
        step,
        page,
        before,
        step.host.stagedDb(this.#tables),
      );
      if (halt) throw new HaltError(halt);
      if (
        checkpoint.cursor === state.cursor &&
        (checkpoint.hash !== state.hash || checkpoint.lastKey < state.lastKey)
      ) {
        const drop = `tidemark drop ${step.definition.id}`;
        throw new HaltError(`Upstream's history is not the one that is stored. To replace ours, run \`${drop}\`.`);
      }
      const stagedWrites = staged([...(await log.append(events)), ...rows.writes()]);
      await step.commit({ rebuild: { ...rebuild, checkpoint } }, [...stagedWrites, ...writes]);
    } catch (error) {
      if (!(error instanceof HaltError)) throw error;
      const notice = `The reread was given up, and nothing was deleted. ${step.host.redact(error.message)}`;
      await step.commit({ rebuild: null, notice }, unstage(this.#tables));
    }
    return true;
  }

  async #swap({ checkpoint }: Rebuild): Promise<void> {
    const step = this.#step;
    const { definition, state } = step;
    const changes: Partial<StreamState> = {
      rebuild: null,
      tables: "current",
      outdatedAt: undefined,
      tablesVersion: this.#version,
      epoch: crypto.randomUUID(),
      audits: auditsAfterRebuild(definition, state, step.wanted),
      ...(this.#rereadFrom !== null && { lastKey: Math.max(0, checkpoint.lastKey) }),
    };
    // The undo log holds rows of the old tables.
    const writes = [...swap(this.#tables), ...(definition.reorgs ? [forgetUndo(step.number)] : [])];
    const change = { cause: "rebuild", from: state.cursor, to: state.cursor, head: state.head, rows: null } as const;
    writes.push(...(definition.recordChange?.(change, step) ?? []));
    await step.commit(changes, writes, definition.exported ? { ranges: between(0, NEVER) } : undefined);
    step.host.count("rebuilds", 1);
  }
}

/** Takes the rebuild as far as the step's budget goes. */
export function rebuild<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  version: TablesVersion,
  underway: Rebuild,
): Promise<void> {
  return new Rebuilder(step, version, underway).run();
}

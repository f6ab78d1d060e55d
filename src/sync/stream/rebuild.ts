// A rebuild projects the stored events into staged copies of the tables, and swaps those in with one commit.
import { isEqual } from "es-toolkit";
import { digest } from "../../core/digest.ts";
import { HaltError } from "../../core/errors.ts";
import { letRequestsIn } from "../../core/pause.ts";
import { between, contains, type Ranges, subtract, union } from "../../core/ranges.ts";
import { NEVER } from "../../core/time.ts";
import type { Host } from "../../runtime/source.ts";
import { DamagedFileError } from "../../store/archive/table-archive.ts";
import { RowCache } from "../../store/row-cache.ts";
import type { Table } from "../../store/table.ts";
import { stage, staged, swap, unstage } from "../../store/write.ts";
import { affordablePieces } from "./affordable-pieces.ts";
import { holdsExactly } from "./archive-copy.ts";
import { auditsAfterRebuild } from "./audit.ts";
import { BackgroundCommit } from "./background-commit.ts";
import type { StreamDefinition, StreamStep } from "./definition.ts";
import { readLimit } from "./event-log.ts";
import { ingest, projectEvents, readRange } from "./ingest.ts";
import { withReplaced } from "./placement.ts";
import {
  type Checkpoint,
  NO_PROJECTION,
  newRebuild,
  type Rebuild,
  type StreamState,
  type TablesVersion,
  tablesSchema,
} from "./state.ts";
import { forgetStagedUndo, oldestUndoable, stagedUndo, swapUndo, undoEntry } from "./undo-log.ts";

export async function tablesVersion(
  { projection }: Pick<StreamDefinition<never>, "projection">,
  filters: readonly string[],
  host: Host,
): Promise<TablesVersion> {
  if (!projection) return NO_PROJECTION;
  const version = typeof projection.version === "function" ? await projection.version(host) : projection.version;
  return {
    projection: await digest(JSON.stringify(version ?? null)),
    schema: tablesSchema(projection),
    filters: filters.toSorted(),
    ...(projection.outputs && { outputs: projection.outputs() }),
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
  readonly #commits = new BackgroundCommit();
  /** Of the staged tables, from one replayed piece to the next. */
  readonly #rows: RowCache;
  /** A reorg could take the live tables back as far as this, and must be able to do so with the new ones. */
  #undoable: Checkpoint | undefined;

  constructor(step: StreamStep<Event, State>, version: TablesVersion, { rereadFrom }: Rebuild) {
    const { projection, log } = step.definition;
    this.#step = step;
    this.#version = version;
    this.#rereadFrom = rereadFrom;
    this.#tables = [...(projection?.tables ?? []), ...(rereadFrom === null ? [] : [log.table])];
    this.#rows = new RowCache(step.host.stagedDb(this.#tables));
  }

  async run(): Promise<void> {
    await this.#advance()
      .finally(() => this.#commits.done)
      .catch(async (error) => {
        if (!(error instanceof DamagedFileError) || this.#rereadFrom === null) throw error;
        await this.#giveUpReread(error);
        throw error;
      });
  }

  async #advance(): Promise<void> {
    const step = this.#step;
    const { log, db } = step;
    if (!isEqual(step.state.rebuild?.version, this.#version)) {
      const writes = [...stage(this.#tables), ...(step.definition.reorgs ? [forgetStagedUndo(step.number)] : [])];
      await step.commit({ rebuild: { ...newRebuild(this.#rereadFrom), version: this.#version } }, writes);
    }
    if (step.definition.reorgs && this.#rereadFrom === null) this.#undoable = await oldestUndoable(db, step.number);
    const keepsSome = this.#rereadFrom !== null && this.#rereadFrom > step.wanted.start;
    const lastKept = keepsSome ? await log.lastAt(db, this.#rereadFrom - 1) : undefined;
    const throughKey = this.#rereadFrom === null ? log.endKey(step.state) : lastKept ? log.key(lastKept) : -1;

    let { rebuild } = step.state;
    for (const _ of affordablePieces(step.host.meter)) {
      if (!rebuild) return;
      const replayed = await this.#replaySome(rebuild, throughKey);
      if (!replayed) {
        await this.#commits.done;
        if (!(await this.#rereadSome(rebuild))) return this.#swap(rebuild);
      }
      rebuild = replayed ?? step.state.rebuild;
      await letRequestsIn();
    }
  }

  /** Projects the next stored events, with no request, and begins their commit. Null if there are none. */
  async #replaySome(rebuild: Rebuild, throughKey: number): Promise<Rebuild | null> {
    const step = this.#step;
    const { log } = step;
    const { checkpoint } = rebuild;
    if (checkpoint.lastKey >= throughKey) return null;
    const stored = await (step.driver.readStored?.(checkpoint, throughKey, step) ??
      readStored(step, checkpoint.lastKey, throughKey));
    if (stored.length === 0) return null;
    // Events that are final go in commits of their own, which need no undo.
    const final = stored.filter((event) => log.position(event) <= (this.#undoable?.cursor ?? Infinity));
    const events = final.length > 0 ? final : stored;

    const rows = this.#rows;
    const { applied, writes } = await projectEvents(step, events, rows);
    const isInStore = (event: Event) => !contains(log.pruned, log.key(event));
    const copied = this.#rereadFrom === null ? [] : await log.append(applied.filter(isInStore));
    const next = { ...rebuild, checkpoint: log.checkpointAt(applied.at(-1), checkpoint) };
    const before = this.#undoTarget(checkpoint, next.checkpoint.cursor);
    if (before) writes.push(await stagedUndo(step.number, next.checkpoint.cursor, before, rows));
    await this.#commits.done;
    await this.#commits.start(step.commit({ rebuild: next }, [...staged([...copied, ...rows.writes()]), ...writes]));
    // A projection that stopped early may have left a load running, which would bring rows from before this commit.
    if (applied.length < events.length) rows.clear();
    else rows.afterCommit(step.budget.bytes / 2);
    return next;
  }

  /** Where undoing the positions after `from` and up to the cursor leads. Undefined if they are final. */
  #undoTarget(from: Checkpoint, cursor: number): Checkpoint | undefined {
    const undoable = this.#undoable;
    if (!undoable || cursor <= Math.max(undoable.cursor, from.cursor)) return undefined;
    return from.cursor > undoable.cursor ? from : { ...undoable, lastKey: Math.max(0, from.lastKey) };
  }

  /** Whether the archive has just these events for the keys, which then need no room in the store. */
  async #isPrunedAlready(events: readonly Event[], keys: Ranges): Promise<boolean> {
    const { log, state } = this.#step;
    const [range] = keys;
    if (!range || subtract(keys, subtract(log.pruned, state.placement.damaged)).length > 0) return false;
    const rows = events.map((event) => log.archive.toCells(event));
    return holdsExactly(await log.archive.covering(range), range, rows);
  }

  #giveUpReread({ message }: Error): Promise<void> {
    const notice = `The reread was given up, and nothing was deleted. ${this.#step.host.redact(message)}`;
    return this.#step.commit({ rebuild: null, notice }, unstage(this.#tables));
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
      const keys = between(log.endKey(before) + 1, log.endKey(checkpoint) + 1);
      const isKept = await this.#isPrunedAlready(events, keys);
      const replaced = union(rebuild.replaced ?? [], isKept ? [] : keys);
      const stagedWrites = staged([...(await log.append(isKept ? [] : events)), ...rows.writes()]);
      await step.commit({ rebuild: { ...rebuild, checkpoint, replaced } }, [...stagedWrites, ...writes]);
    } catch (error) {
      if (!(error instanceof HaltError)) throw error;
      await this.#giveUpReread(error);
    }
    return true;
  }

  async #swap({ checkpoint, replaced = [] }: Rebuild): Promise<void> {
    const step = this.#step;
    const { definition, state } = step;
    const changes: Partial<StreamState> = {
      rebuild: null,
      tables: "current",
      outdatedAt: undefined,
      tablesVersion: this.#version,
      epoch: crypto.randomUUID(),
      placement: withReplaced(state.placement, replaced),
      audits: auditsAfterRebuild(definition, state, step.wanted),
      ...(this.#rereadFrom !== null && { lastKey: Math.max(0, checkpoint.lastKey) }),
    };
    const writes = swap(this.#tables);
    if (definition.reorgs) {
      // The positions after the last event can be taken back too.
      const before = this.#undoTarget(checkpoint, state.cursor);
      writes.push(...(await swapUndo(step.db, step.number)));
      if (before) writes.push(await undoEntry(step.number, state.cursor, before, new RowCache(step.db)));
    }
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

// When a stream's step archives its append-only tables.
import { isEqual, union } from "es-toolkit";
import { HOUR, nowSeconds } from "../../core/time.ts";
import { affordablePieces } from "../stream/affordable-pieces.ts";
import type { StreamStep } from "../stream/definition.ts";
import { newRebuild, outdated, type StreamState, type TablesVersion } from "../stream/state.ts";
import { TableArchiver } from "./archiver.ts";
import { type AppendOnlyState, type AppendOnlyTable, newBuild } from "./model.ts";
import { isRetained } from "./progress.ts";

/** In the object's memory: the names of the tables that have yet to be archived for this cycle. */
const DUE = "tablesToArchive";

/** How long a step archives tables. No new events are read meanwhile. */
const MAX_MS = 5_000;
/** What one table's turn takes at most, before it asks whether it may go on. */
const QUERIES_IN_RESERVE = 8;
/** Keeps a step within its R2 operations. */
const TABLES_PER_STEP = 20;

export class AppendOnlyWork<Event, State extends StreamState> {
  readonly #step: StreamStep<Event, State>;
  readonly #version: TablesVersion;
  readonly #tables: readonly AppendOnlyTable[];

  constructor(step: StreamStep<Event, State>, version: TablesVersion) {
    this.#step = step;
    this.#version = version;
    this.#tables = step.definition.projection?.appendOnly ?? [];
    if (step.retry && this.#tables.length > 0) this.#due = this.#tables;
  }

  get isDue(): boolean {
    return this.#due.length > 0;
  }

  get #due(): readonly AppendOnlyTable[] {
    const names = this.#step.host.memory.get<string[]>(DUE) ?? [];
    return this.#tables.filter(({ name }) => names.includes(name));
  }

  set #due(tables: readonly AppendOnlyTable[]) {
    this.#step.host.memory.put(
      DUE,
      tables.map(({ name }) => name),
    );
  }

  /**
   * Before a step reads or rebuilds: brings back rows that are wanted again, and lets `retain` keep up with a first
   * sync or a rebuild. Says whether that was the step's work.
   */
  async beforeReading(): Promise<boolean> {
    const step = this.#step;
    const { appendOnly, rebuild, through, tables } = step.state;
    if (appendOnly?.kept && appendOnly.kept.version !== this.#version.projection)
      await this.#change({ kept: undefined });

    const build = rebuild ? appendOnly?.staged : appendOnly?.live;
    const isStaged = isEqual(rebuild?.version, this.#version) && build !== undefined;
    if (rebuild ? !isStaged : tables !== "current") return false;
    const lacking = this.#tables.find((table) => {
      const { pruned, updated } = build?.tables[table.name] ?? {};
      return pruned && (updated || !isRetained(table, step.state));
    });
    if (lacking) {
      await (isRetained(lacking, step.state) ? this.keep(lacking.name) : this.#rebuild());
      return true;
    }
    if (this.#tables.some(({ name, retain = 0 }) => retain > (build?.tables[name]?.retain ?? Infinity))) {
      // A longer `retain` wants old rows back. The tables are right as far as they go, and answer meanwhile.
      await step.commit({ rebuild: newRebuild(rebuild?.rereadFrom) });
      return true;
    }
    const isBehind = isStaged || (through !== null && through < nowSeconds() - HOUR && this.#isBehindHead());
    if (!isBehind) return false;
    return (await this.#archive(this.#tables.filter((table) => isRetained(table, step.state)))).length > 0;
  }

  /** Once a step has caught up: archives all that is final, if a cycle has begun. Says whether more is left. */
  async afterReading(): Promise<boolean> {
    const { appendOnly, rebuild, tables } = this.#step.state;
    if (this.#tables.length === 0 || rebuild || tables !== "current") return false;
    if (appendOnly?.isOutdated) {
      this.#due = this.#tables;
      await this.#change({ isOutdated: false });
    }
    const due = this.#due;
    if (due.length === 0) return false;
    const left = await this.#archive(due);
    this.#due = left;
    return left.length > 0;
  }

  /** The projection needs old rows of the table, so it gets them all back, and `retain` no longer applies to it. */
  async keep(name: string): Promise<void> {
    const { state, host, definition } = this.#step;
    host.log.warn(`${name} keeps all its rows despite retain, since a handler updates it or looks for old rows.`, {
      source: definition.id,
    });
    const kept = { version: this.#version.projection, tables: union(state.appendOnly?.kept?.tables ?? [], [name]) };
    await this.#rebuild({ kept });
  }

  /** Tells a source that is catching up from one that has ended, which is as far behind the clock. */
  #isBehindHead(): boolean {
    const { cursor, head } = this.#step.state;
    return cursor < (head ?? 0);
  }

  /** The tables lack rows, so nothing more may be projected onto them. */
  #rebuild(changes: Partial<AppendOnlyState> = {}): Promise<void> {
    const { state } = this.#step;
    return this.#change(changes, { ...outdated(state), rebuild: newRebuild(state.rebuild?.rereadFrom) });
  }

  #change(changes: Partial<AppendOnlyState>, others: Partial<StreamState> = {}): Promise<void> {
    const appendOnly = { live: newBuild(), ...this.#step.state.appendOnly, ...changes };
    return this.#step.commit({ ...others, appendOnly });
  }

  /** Gives the tables that are not done. */
  async #archive(tables: readonly AppendOnlyTable[]): Promise<AppendOnlyTable[]> {
    const step = this.#step;
    const { meter } = step.host;
    const pieces = affordablePieces(meter, 1, Math.min(MAX_MS, meter.msLeft));
    const afford = () => meter.queriesLeft >= QUERIES_IN_RESERVE && !pieces.next().done;
    for (const [index, table] of tables.entries()) {
      if (index >= TABLES_PER_STEP || !afford()) return tables.slice(index);
      const startedAtMs = Date.now();
      const outcome = await new TableArchiver(step, table, afford).run();
      step.host.count("archive_seconds", (Date.now() - startedAtMs) / 1000);
      if (outcome === "rebuild") await step.commit({ rebuild: newRebuild(step.state.rebuild?.rereadFrom) });
      if (outcome !== "done") return tables.slice(index);
    }
    return [];
  }
}

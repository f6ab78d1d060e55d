// When a stream archives its events, and when it prunes them.
import { messageOf } from "../../core/errors.ts";
import type { Step } from "../../runtime/source.ts";
import { DamagedFileError } from "../../store/archive/table-archive.ts";
import { affordablePieces } from "./affordable-pieces.ts";
import { ArchiveChanges } from "./archive-changes.ts";
import { Copier } from "./archive-copy.ts";
import { checkArchive, noteDamage } from "./archive-repair.ts";
import { isOurFailure } from "./audit.ts";
import type { StreamStep } from "./definition.ts";
import { isKnownDamage } from "./placement.ts";
import { prunableKeys, prune } from "./prune.ts";
import type { StreamState } from "./state.ts";
import { TableLog } from "./table-log.ts";

/** Between cycles, events are archived once this many are new. It takes fewer when the database is nearly full. */
const EVENTS_PER_TURN = { usual: 50_000, nearlyFull: 1_000 };

/** How long one turn may copy, and then how long it may prune. No new events are read meanwhile. */
const TURN_MS = 2_000;

const RETRY_AFTER_MS = 30_000;

/** A guess at what an event adds to the store, with its indexes and the rows made of it. */
const STORED_BYTES_PER_EVENT = 2_000;

/** The Free plan counts deleted rows as written. A backlog must leave this many of the day's for new events. */
const RESERVED_ROWS = 20_000;

/** It lasts as long as the source's object. All that it remembers is a hint, which the next cycle makes up for. */
export class Archiver<Event, State extends StreamState> {
  /** Why the last turn failed. */
  problem: string | null = null;
  readonly changes = new ArchiveChanges();
  #pruneAboveBytes = Number.POSITIVE_INFINITY;
  #isNearlyFull = false;
  /** All that is final is to be archived, once the source has caught up. */
  #isDue = false;
  /** The last turn left work undone. */
  #isBehind = false;
  #isCheckDue = false;
  #newEvents = EVENTS_PER_TURN.nearlyFull;
  #notBeforeMs = 0;

  beginStep({ host, retry, state }: StreamStep<Event, State>, { bytes, maxBytes }: Step<State>["size"]): void {
    const { PRUNE_ABOVE_MB } = host.settings;
    this.#pruneAboveBytes = PRUNE_ABOVE_MB === undefined ? maxBytes / 2 : PRUNE_ABOVE_MB * 1e6;
    this.#isNearlyFull = bytes >= this.#pruneAboveBytes;
    // A check stops at the first damaged file, so another follows its repair.
    this.#isCheckDue ||= state.placement.damaged.length > 0;
    if (!retry) return;
    this.#isDue = true;
    this.#isCheckDue = true;
    this.#notBeforeMs = 0;
  }

  noteEvents(count: number): void {
    this.#newEvents += count;
    this.#isDue ||= this.#newEvents >= EVENTS_PER_TURN.usual;
  }

  /** The archive is behind the store in some other way than by new events. */
  noteChange(): void {
    this.#isDue = true;
  }

  /** Whether the database is so full that a turn cannot wait until the source has caught up. */
  isUrgent(step: StreamStep<Event, State>): boolean {
    if (!this.#isNearlyFull || !this.#mayWork(step)) return false;
    const hasBacklog = step.budget.rows > RESERVED_ROWS && (this.#isBehind || prunableKeys(step).length > 0);
    return hasBacklog || this.#newEvents >= EVENTS_PER_TURN.nearlyFull;
  }

  isDue(step: StreamStep<Event, State>): boolean {
    const awaitsCheck = this.#isCheckDue && step.state.placement.damaged.length === 0;
    return ((this.#isDue || awaitsCheck) && this.#mayWork(step)) || this.isUrgent(step);
  }

  /** How many events a step may store, so that the database cannot fill up before the next one looks at its size. */
  room(step: StreamStep<Event, State>): number {
    if (!(step.log instanceof TableLog)) return Number.POSITIVE_INFINITY;
    const events = this.isUrgent(step) ? 0 : this.#pruneAboveBytes / 4 / STORED_BYTES_PER_EVENT;
    return Math.max(events, EVENTS_PER_TURN.nearlyFull);
  }

  /** Announces changes. Once a cycle it also looks for damage, and deletes the objects that are of no more use. */
  async check(step: StreamStep<Event, State>): Promise<void> {
    const check = this.#isCheckDue && (step.state.placement.damaged.length === 0 || step.retry);
    if (check) this.#isCheckDue = false;
    else if (Date.now() < this.#notBeforeMs) return;
    await this.#attempt(step, async () => {
      await this.changes.reconcile(step, { check });
      if (!check) return;
      await step.log.sweep(step.db);
      await checkArchive(step);
    });
  }

  /** An urgent turn comes first in its step, and so leaves part of the queries to new events. */
  turn(step: StreamStep<Event, State>, { urgent = false } = {}): Promise<void> {
    return this.#attempt(step, async () => {
      await this.changes.reconcile(step);
      const allowance = (share: number) => affordablePieces(step.host.meter, urgent ? share / 2 : share, TURN_MS);
      const isCopied = await new Copier(step, await step.log.archive.open()).run(allowance(0.5));
      // Events that are rows stay for users' SQL while there is room. Segments cannot be queried, so they go at once.
      const prunes = this.#isNearlyFull || !(step.log instanceof TableLog);
      const isPruned = !prunes || (await prune(step, allowance(1)));
      this.#isBehind = !isCopied || !isPruned;
      if (!urgent) this.#isDue = this.#isBehind && step.budget.rows > RESERVED_ROWS;
      this.#newEvents = 0;
      this.problem = null;
    });
  }

  #mayWork({ state }: StreamStep<Event, State>): boolean {
    // The reread of a chained log ends by replacing its table.
    return Date.now() >= this.#notBeforeMs && state.rebuild?.rereadFrom == null;
  }

  /** New events go on being stored while R2 fails. */
  async #attempt(step: StreamStep<Event, State>, work: () => Promise<void>): Promise<void> {
    const startedAtMs = Date.now();
    try {
      await work().catch(async (error) => {
        if (!(error instanceof DamagedFileError) || isKnownDamage(step.state.placement, error.range)) throw error;
        await noteDamage(step, error);
        this.#isCheckDue = true;
      });
    } catch (error) {
      if (isOurFailure(error) && !(error instanceof DamagedFileError)) throw error;
      this.problem = `Events cannot be archived: ${messageOf(error)}`;
      this.#notBeforeMs = Date.now() + RETRY_AFTER_MS;
    }
    if (Date.now() > startedAtMs) step.host.count("archive_seconds", (Date.now() - startedAtMs) / 1000);
  }
}

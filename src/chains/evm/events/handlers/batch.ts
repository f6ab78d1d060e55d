// Runs the handlers on one batch of events.

import { delay } from "es-toolkit";
import { BudgetSpentError } from "../../../../core/errors.ts";
import { isFenced } from "../../../../store/errors.ts";
import type { RowCache } from "../../../../store/row-cache.ts";
import type { ProjectionContext } from "../../../../sync/stream/definition.ts";
import { EventError } from "../../../../sync/stream/errors.ts";
import type { EventsConfig } from "../config.ts";
import type { RawLog } from "../model.ts";
import type { AnswerCalls, CallOutcome } from "./client.ts";
import type { Rows } from "./db.ts";
import { type Delivery, toEvent } from "./deliveries.ts";
import { ForgottenAwaitError, Invocation, MisuseError, never } from "./invocation.ts";
import { RowHistory } from "./row-history.ts";
import { describeFailure, runHandler } from "./run-handler.ts";
import { type CallMemory, StoredCalls } from "./stored-calls.ts";
import { type RowMemory, type RowsBatch, StoredRows } from "./stored-rows.ts";

/** What the batches of one source's object share. */
export interface HandlerMemory {
  rows: RowMemory;
  calls: CallMemory;
  /**
   * The error of work that a handler did not await, and that ran after its batch had ended. Its writes are lost, so
   * nothing may go on.
   */
  late?: string;
}

/** For the queries that a miss can take, and those of the commit. */
const QUERIES_IN_RESERVE = 8;

/** How many events are decoded ahead, once something has to be predicted. */
const EVENTS_IN_VIEW = 5_000;

/** A handler has this long, apart from the time that its queries and calls take. */
const HANDLER_SECONDS = 30;

export class HandlerBatch implements RowsBatch {
  readonly history: RowHistory;
  readonly #cache: RowCache;
  readonly #config: EventsConfig;
  readonly #context: ProjectionContext;
  readonly #memory: HandlerMemory;
  readonly #logs: readonly RawLog[];
  readonly #rows: StoredRows;
  readonly #calls: StoredCalls;
  /** Rejected with whatever ends the batch early. The handler under way is left waiting, so it cannot catch that. */
  readonly #interruption = Promise.withResolvers<never>();
  #parts: IterableIterator<Delivery[]> = [].values();
  #part: Delivery[] = [];
  #place = 0;
  #waits = 0;
  #ended = false;

  constructor(
    config: EventsConfig,
    rules: Rows["rules"],
    memory: HandlerMemory,
    { logs, cache, context }: { logs: readonly RawLog[]; cache: RowCache; context: ProjectionContext },
  ) {
    this.history = new RowHistory(context.appendOnly, () => this.#current);
    this.#cache = cache;
    this.#config = config;
    this.#context = context;
    this.#memory = memory;
    this.#logs = logs;
    this.#rows = new StoredRows(cache, config.id, rules, memory.rows, this);
    this.#calls = new StoredCalls(memory.calls, context, logs.at(-1)?.block ?? 0);
  }

  /** Gives how many logs have been applied, which make up whole blocks. */
  async run(parts: IterableIterator<Delivery[]>): Promise<number> {
    this.#parts = parts;
    const applied = await this.#apply();
    this.history.write(this.#cache, this.#config.id, this.#logs[applied - 1]?.block ?? -1);
    return applied;
  }

  async #apply(): Promise<number> {
    const watch = this.#watchForHang();
    try {
      await Promise.race([this.#runParts(), this.#interruption.promise]);
      this.#ended = true;
      await this.#calls.finish();
      return this.#logs.length;
    } catch (error) {
      this.#ended = true;
      const answers = await this.#calls.finish();
      const applied = this.#current.blockStart;
      // What is done is kept. If the cause lasts, it is thrown when the next step begins with this block.
      const progressed = applied > 0 || (answers > 0 && error instanceof BudgetSpentError);
      if (error instanceof EventError || isFenced(error) || !progressed) throw error;
      this.#rows.undoBlock();
      return applied;
    } finally {
      clearInterval(watch);
    }
  }

  upcoming(): readonly Delivery[] {
    while (this.#part.length < EVENTS_IN_VIEW) {
      const { done, value } = this.#parts.next();
      if (done) break;
      this.#part.push(...value);
    }
    return this.#part.slice(this.#place);
  }

  query(work: () => Promise<void>): Promise<void> {
    return this.#wait(work);
  }

  async trialRun(rows: Rows): Promise<void> {
    for (const { log, subscription, event } of this.upcoming()) {
      const stopped = Promise.withResolvers<void>();
      const answer: AnswerCalls = (requests) => {
        const outcomes = requests.map((request) => this.#calls.known(log, request));
        if (!outcomes.includes(undefined)) return Promise.resolve(outcomes as CallOutcome[]);
        stopped.resolve();
        return never();
      };
      // A handler may change the event that it is given.
      const copy = { subscription, event: toEvent(log, subscription, structuredClone(event.args), event.id) };
      const trial = runHandler(this.#config, copy, new Invocation(() => {}), rows, answer).catch(() => {});
      await Promise.race([trial, stopped.promise]);
    }
  }

  get #current(): Delivery {
    return this.#part[this.#place] as Delivery;
  }

  async #runParts(): Promise<void> {
    let blockStart = 0;
    for (const part of this.#parts) {
      this.#rows.beginPart();
      // `upcoming` may add the next parts to this one.
      for (const [place, delivery] of part.entries()) {
        if (this.#ended) return;
        this.#part = part;
        this.#place = place;
        this.#rows.beginEvent(delivery.blockStart !== blockStart);
        blockStart = delivery.blockStart;

        const invocation = new Invocation((error) => this.#fail(delivery, error));
        try {
          await runHandler(this.#config, delivery, invocation, this.#rows, this.#answer);
        } catch (error) {
          this.history.requireWhole();
          return this.#fail(delivery, error);
        }
        this.history.requireWhole();
        this.#calls.afterHandler(delivery);
      }
    }
    // What the last handlers have left running gets the time to show itself.
    await delay(0);
  }

  readonly #answer: AnswerCalls = (requests, together) =>
    this.#wait(() => this.#calls.answer(this.#current.log, requests, together, () => this.upcoming()));

  #fail(delivery: Delivery, error: unknown): void {
    const { id: source, private: isPrivate } = this.#config;
    const { log, redact } = this.#context.host;
    const message = describeFailure(delivery, error, redact, isPrivate);
    if (isPrivate) log.error(describeFailure(delivery, error, redact), { source });
    if (!this.#ended) this.#interruption.reject(new EventError(delivery.log, message));
    else if (error instanceof ForgottenAwaitError) this.#memory.late ??= message;
  }

  /** Only the first block goes on beyond the budget, since a step that stopped there would never get past it. */
  async #wait<T>(work: () => Promise<T>): Promise<T> {
    const { meter } = this.#context.host;
    this.#waits += 1;
    try {
      const isLow = meter.queriesLeft < QUERIES_IN_RESERVE || meter.msLeft < 0;
      if (this.#ended || (isLow && this.#current.blockStart > 0)) throw new BudgetSpentError();
      const result = await work();
      return this.#ended ? never() : result;
    } catch (error) {
      if (!this.#ended) this.#interruption.reject(error);
      return never();
    } finally {
      this.#waits -= 1;
    }
  }

  #watchForHang() {
    let seen: Delivery | undefined;
    return setInterval(() => {
      const current = this.#waits > 0 ? undefined : this.#current;
      if (current && current === seen) this.#fail(current, new MisuseError(`it took over ${HANDLER_SECONDS} s`));
      seen = current;
    }, HANDLER_SECONDS * 1000);
  }
}

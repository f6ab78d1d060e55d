// Virtual time. Everything that waits, waits here, and goes on only when all else is waiting too. So the order of
// events follows from their delays alone, and no time is spent in which nothing happens.

import { runInDurableObject } from "cloudflare:test";
import { AsyncLocalStorage } from "node:async_hooks";
import { remove } from "es-toolkit";

/** workerd fires a real timer only when no promise, and no stream in memory, can make progress. */
const untilAllIsWaiting = scheduler.wait.bind(scheduler, 0);

/** Who is running: one of the three below, or in a Durable Object `{ open }`, which gives a stub of it. */
export const actor = new AsyncLocalStorage();

export const TEST = {};

/** The test while it checks, which takes no time and meets no fault. */
export const OBSERVER = {};

/** Within one real operation, during which time stands still. */
export const OUTSIDE = {};

/** What has no actor, such as Vitest itself, is no part of the run. */
export const currentActor = () => actor.getStore() ?? OUTSIDE;

/** Far more than any sound run has. */
const MAX_EVENTS = 100_000;

export class Timeline {
  /** Milliseconds since the start, without the leaps. */
  elapsed = 0;
  /** Each outside operation so far, with its time. */
  trace = [];
  #originMs;
  /** Soonest first, and of those that end together, oldest first. */
  #waits = [];
  #operation = null;
  /** The calls to objects that have not been answered. Time stands still while one is on its way there or back. */
  #calls = new Set();
  #events = 0;
  #hasStopped = false;

  constructor(startMs) {
    this.#originMs = startMs;
  }

  /** In Unix milliseconds. */
  get now() {
    return Math.floor(this.#originMs + this.elapsed);
  }

  /** Lets time pass until `work` has ended. */
  async run(work) {
    const worked = actor.run(TEST, work).finally(() => {
      this.#hasStopped = true;
    });
    await Promise.all([worked, this.#passTime()]);
  }

  /** As if the whole system had been suspended: no timer runs out meanwhile. */
  leap(seconds) {
    this.#originMs += seconds * 1000;
  }

  /** Gives `done`, and `move(ms)`, which anyone may call to have it end that long from then instead. */
  wait(ms) {
    const { promise, resolve } = Promise.withResolvers();
    const wait = { at: Infinity, resolve, hasEnded: false, open: currentActor().open };
    const move = (delayMs) => {
      if (wait.hasEnded) return;
      if (wait.at < Infinity) this.#waits.splice(this.#waits.indexOf(wait), 1);
      wait.at = this.elapsed + Math.max(0, delayMs);
      if (wait.at < Infinity) this.#waits.splice(this.#waits.findLastIndex(({ at }) => at <= wait.at) + 1, 0, wait);
    };
    move(ms);
    return { done: promise, move };
  }

  /** Rejects if the signal aborts first. */
  async sleep(ms, signal = undefined) {
    signal?.throwIfAborted();
    const { done, move } = this.wait(ms);
    signal?.addEventListener("abort", () => move(0));
    await done;
    signal?.throwIfAborted();
  }

  /** Waits, and then does real I/O, beside which nothing else runs. */
  async perform(name, work, delayMs = 0, signal = undefined) {
    if (currentActor() === OUTSIDE) return work();
    await this.sleep(delayMs, signal);
    this.note(name);
    this.#operation = actor.run(OUTSIDE, async () => work());
    return this.#operation;
  }

  /** Waits, and then has `send` call one method of an object. */
  async call(name, send, delayMs = 0) {
    await this.sleep(delayMs);
    this.note(name);
    const call = { caller: currentActor(), isOnItsWay: true, hasArrived: false };
    this.#calls.add(call);
    try {
      return await send();
    } finally {
      this.#calls.delete(call);
    }
  }

  /** Runs the method that was called, as the actor `object`. */
  async answer(object, method) {
    const call = this.#calls.values().find(({ hasArrived }) => !hasArrived);
    Object.assign(call, { isOnItsWay: false, hasArrived: true });
    try {
      return await actor.run(object, method);
    } finally {
      call.isOnItsWay = true;
    }
  }

  note(name) {
    this.trace.push(`${this.elapsed.toFixed(3)} ${name}`);
  }

  /** The objects have been ended, so what they waited for never comes. */
  forgetObjects() {
    for (const wait of remove(this.#waits, ({ open }) => open !== undefined)) wait.hasEnded = true;
    for (const call of this.#calls) {
      if (call.caller.open) this.#calls.delete(call);
      call.isOnItsWay = true;
    }
  }

  /** Code goes on in the context that resolves its promise, so an object's waits are ended from within it. */
  async #passTime() {
    await this.#settle();
    while (!this.#hasStopped) {
      if (this.#waits.length === 0) throw new Error("Everything waits for something else.");
      if (this.#events > MAX_EVENTS) throw new Error("The run does not come to an end.");
      const { open } = this.#waits[0];
      await (open ? runInDurableObject(open(), () => this.#endWaits(open)) : this.#endWaits(undefined));
    }
  }

  async #endWaits(open) {
    while (
      this.#waits.length > 0 &&
      this.#waits[0].open === open &&
      !this.#hasStopped &&
      ++this.#events <= MAX_EVENTS
    ) {
      const wait = this.#waits.shift();
      this.elapsed = wait.at;
      wait.hasEnded = true;
      wait.resolve();
      await this.#settle();
    }
  }

  async #settle() {
    await untilAllIsWaiting();
    while (this.#operation || this.#calls.values().some(({ isOnItsWay }) => isOnItsWay)) {
      await this.#operation?.catch(() => {});
      this.#operation = null;
      await untilAllIsWaiting();
    }
  }
}

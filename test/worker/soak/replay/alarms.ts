// Rings the objects' alarms by virtual time, as workerd does by the real clock.
import { runInDurableObject } from "cloudflare:test";
import { minBy } from "es-toolkit";
import { cloud } from "../../support/cloud.ts";

/** Cloudflare repeats an alarm that fails, after a wait that doubles each time. */
const RETRY = { times: 6, firstMs: 2_000 };

export class Alarms {
  #timeline;
  #lateness;
  /** By the object's id. */
  #pending = new Map();
  #ringing = new Set();
  #wait;
  /** workerd drops what an object does once no request to it is open, so each has one that never ends. */
  #requests = [];

  /** @param lateness Gives the milliseconds by which an alarm is late, from those until it is due. */
  constructor(timeline, lateness) {
    this.#timeline = timeline;
    this.#lateness = lateness;
    this.#ringInTurn();
  }

  /** Gives the object as workerd is to call it. */
  follow(object, ctx, namespace) {
    this.#requests.push(Promise.withResolvers());
    ctx.waitUntil(this.#requests.at(-1).promise);
    ctx.storage.setAlarm = async (atMs) => {
      cloud.writeInObject(atMs);
      this.#set({ id: String(ctx.id), namespace, name: ctx.id.name, atMs, retryCount: 0 });
    };
    const sync = ctx.storage.sync.bind(ctx.storage);
    ctx.storage.sync = () => this.#timeline.perform("sync", sync);
    const self = { open: () => namespace.getByName(ctx.id.name) };
    return new Proxy(object, {
      get: (_, name) =>
        typeof object[name] === "function" && name !== "constructor"
          ? (...input) => this.#timeline.answer(self, () => object[name](...input))
          : object[name],
    });
  }

  /** Gives how many there were. */
  loseAll() {
    const { size } = this.#pending;
    this.#pending.clear();
    return size;
  }

  /** Call it when the clock has leapt. */
  reschedule() {
    this.#wait.move((this.#next?.atMs ?? Infinity) - this.#timeline.now);
  }

  get #next() {
    return minBy(
      [...this.#pending.values()].filter(({ id }) => !this.#ringing.has(id)),
      ({ atMs }) => atMs,
    );
  }

  #set(alarm) {
    const atMs = Math.ceil(alarm.atMs + this.#lateness(alarm.atMs - this.#timeline.now));
    this.#pending.set(alarm.id, { ...alarm, atMs });
    this.reschedule();
  }

  async #ringInTurn() {
    for (;;) {
      this.#wait = this.#timeline.wait(Infinity);
      this.reschedule();
      await this.#wait.done;
      if (this.#next?.atMs <= this.#timeline.now) this.#ring(this.#next);
    }
  }

  async #ring(alarm) {
    const { id, namespace, name, retryCount } = alarm;
    this.#pending.delete(id);
    this.#ringing.add(id);
    try {
      const info = { isRetry: retryCount > 0, retryCount };
      const send = () => runInDurableObject(namespace.getByName(name), (object) => object.alarm(info));
      await this.#timeline.call(`alarm ${name}`, send);
    } catch {
      const atMs = this.#timeline.now + RETRY.firstMs * 2 ** retryCount;
      if (!this.#pending.has(id) && retryCount < RETRY.times) this.#set({ ...alarm, atMs, retryCount: retryCount + 1 });
    }
    this.#ringing.delete(id);
    this.reschedule();
  }
}

// Follows the objects' alarms, so that a test need not wait in real time while every object is asleep.
import { runInDurableObject } from "cloudflare:test";
import { clock } from "./clock.ts";

/** A shorter wait is not worth moving the clock for. */
const MIN_SKIP_MS = 150;

/** A longer wait is one that a test means to pass by itself, with `advance`. */
const MAX_SKIP_MS = 10_000;

const realNow = () => Date.now() - clock.offsetMs;

/** By object id: its namespace, and when its alarm is due by the real clock. */
const pending = new Map();
const running = new Set();

export const alarms = {
  /** Grows whenever an alarm ends. */
  ended: 0,

  follow(object, { id, storage }, namespace) {
    const setAlarm = storage.setAlarm.bind(storage);
    storage.setAlarm = (timeMs) => {
      const result = setAlarm(timeMs);
      pending.set(String(id), { namespace, dueMs: timeMs - clock.offsetMs });
      return result;
    };
    const prototype = Object.getPrototypeOf(object);
    if (!prototype.alarm) return object;
    object.alarm = async (info) => {
      pending.delete(String(id));
      running.add(String(id));
      try {
        await prototype.alarm.call(object, info);
      } finally {
        running.delete(String(id));
        alarms.ended += 1;
      }
    };
    return object;
  },

  /** Whole seconds until the next alarm, or 0 if one is running or the wait is not one to skip. */
  idleSeconds() {
    const waitMs = Math.min(...[...pending.values()].map(({ dueMs }) => dueMs)) - realNow();
    return running.size === 0 && waitMs >= MIN_SKIP_MS && waitMs <= MAX_SKIP_MS ? Math.ceil(waitMs / 1000) : 0;
  },

  async bringForward(seconds) {
    const moves = [...pending].map(([id, alarm]) =>
      runInDurableObject(alarm.namespace.get(alarm.namespace.idFromString(id)), (_, { storage }) => {
        // The alarm may have fired or been replaced while this call was on its way.
        if (pending.get(id) !== alarm) return;
        alarm.dueMs = Math.max(alarm.dueMs - seconds * 1000, realNow() + 1);
        return Object.getPrototypeOf(storage).setAlarm.call(storage, alarm.dueMs);
      }),
    );
    // A test may end the objects at any moment. Their alarms then fire at the time first set.
    await Promise.allSettled(moves);
  },

  forget() {
    pending.clear();
    running.clear();
  },
};

// A caller with a clock of its own sends its time with each request, and the nodes then go by that alone.
import { AsyncLocalStorage } from "node:async_hooks";

/** In Unix milliseconds. */
export const TIME_HEADER = "x-simulated-time";

/** Tells such a caller at once that it would never have been answered, so that it need not wait in real time. */
export const NO_ANSWER_HEADER = "x-simulated-silence";

export const callersTime = new AsyncLocalStorage<number | undefined>();

export const nowMs = (offsetSeconds = 0): number => callersTime.getStore() ?? Date.now() + offsetSeconds * 1000;

/** For measuring how long something took. */
export const elapsedMs = (): number => callersTime.getStore() ?? performance.now();

import { vi } from "vitest";

/** For the rest of the file, timers shorter than `belowMs` fire twenty times as soon. */
export function hastenTimers(belowMs = Number.POSITIVE_INFINITY) {
  const realSetTimeout = setTimeout;
  vi.stubGlobal("setTimeout", (callback, ms = 0, ...rest) =>
    realSetTimeout(callback, ms < belowMs ? ms / 20 : ms, ...rest),
  );
}

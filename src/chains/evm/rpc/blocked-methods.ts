import { Fault } from "../../../net/fault.ts";
import type { Message, Outcome } from "./transport.ts";

/** A "rate limit" that lets no call of some method through for this long is not one that slowing down will meet. */
const LONGEST = { requests: 4, ms: 5_000 };

/** Tells a method that is switched off from a rate limit, which some providers put in the same words. */
export class BlockedMethodDetector {
  /** By method, the run of requests in which every call of it was throttled. */
  readonly #runs = new Map<string, { sinceMs: number; requests: number }>();

  /** Records a reply. Gives the reason if it shows a method to be blocked. */
  note(messages: readonly Message[], outcomes: readonly Outcome[]): string | undefined {
    const refusals = new Map<string, Fault>();
    const passed = new Set<string>();
    for (const [index, { method }] of messages.entries()) {
      const outcome = outcomes[index];
      if (outcome instanceof Fault && outcome.kind === "throttled") refusals.set(method, outcome);
      else passed.add(method);
    }
    for (const method of passed) {
      this.#runs.delete(method);
      refusals.delete(method);
    }
    for (const [method, { message }] of refusals) {
      const { sinceMs, requests } = this.#runs.get(method) ?? { sinceMs: Date.now(), requests: 0 };
      this.#runs.set(method, { sinceMs, requests: requests + 1 });
      if (requests < LONGEST.requests || Date.now() - sinceMs < LONGEST.ms) continue;
      this.#runs.delete(method);
      return `it refuses every ${method}: ${message}`;
    }
    return undefined;
  }
}

/** A request counts as stalled after this many times the slowest recent reply. Each retry multiplies that again. */
const STALL_FACTOR = 3;
const MIN_STALL_TIMEOUT_MS = 2_000;
/** The first replies get more time, as nothing is known yet of how long they take. */
const WARM_UP = { replies: 4, stallTimeoutMs: 4_000 };
const SLOWEST_KEPT_MS = 10 * 60_000;

/**
 * How one kind of request has fared at one endpoint. Kinds are kept apart so that a method that fails, or is slow,
 * does not hold up the others.
 */
export class Lane {
  /** Failures in a row. */
  failures = 0;
  /** Nothing is sent before this. */
  cooldownUntilMs = 0;
  /** The part of the cooldown that the provider asked for, which not even an operator's retry cuts short. */
  askedUntilMs = 0;
  /** Why it last cooled down. */
  reason = "";
  #replies = 0;
  #slowest = { ms: 0, atMs: 0 };

  coolDown(ms: number, reason: string): void {
    if (Date.now() + ms < this.cooldownUntilMs) return;
    this.cooldownUntilMs = Date.now() + ms;
    this.reason = reason;
  }

  reset(): void {
    this.failures = 0;
    this.cooldownUntilMs = this.askedUntilMs;
  }

  recordLatency(ms: number): void {
    this.#replies += 1;
    if (ms >= this.#slowest.ms || Date.now() - this.#slowest.atMs > SLOWEST_KEPT_MS) {
      this.#slowest = { ms, atMs: Date.now() };
    }
  }

  /** The silence after which a request counts as stalled, given how often it has stalled before. */
  stallTimeoutMs(stalls: number): number {
    const leastMs = this.#replies < WARM_UP.replies ? WARM_UP.stallTimeoutMs : MIN_STALL_TIMEOUT_MS;
    return Math.max(leastMs, STALL_FACTOR * this.#slowest.ms) * STALL_FACTOR ** stalls;
  }
}

import { elapsedMs } from "./clock.ts";

/** A rate limiter that holds one second's allowance. */
export class TokenBucket {
  readonly #perSecond: number;
  readonly #capacity: number;
  #tokens: number;
  #filledAt = elapsedMs();

  constructor(perSecond: number) {
    this.#perSecond = perSecond;
    this.#capacity = Math.max(1, perSecond);
    this.#tokens = this.#capacity;
  }

  /**
   * Takes the tokens and returns 0, or else returns the seconds until they will be there.
   * A full bucket lends what it lacks, or a large enough batch could never pass.
   */
  take(count: number): number {
    const now = elapsedMs();
    const earned = ((now - this.#filledAt) / 1000) * this.#perSecond;
    this.#tokens = Math.min(this.#capacity, this.#tokens + earned);
    this.#filledAt = now;

    const lacking = Math.min(count, this.#capacity) - this.#tokens;
    if (lacking > 0) return lacking / this.#perSecond;
    this.#tokens -= count;
    return 0;
  }
}

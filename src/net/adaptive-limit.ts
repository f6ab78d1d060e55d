import { clamp } from "es-toolkit";

export interface LimitOptions {
  max: number;
  /** 1 by default. */
  min?: number;
  /** By default `max`. */
  initial?: number;
  /** What `grow` multiplies by. 2 by default. */
  growth?: number;
}

/**
 * How much to ask for at once: calls in a batch, events in a page, blocks in a range.
 *
 * @example
 * const range = new AdaptiveLimit({ max: 10_000, growth: 1.25 });
 * range.shrink(); // after a timeout: 5,000, until `grow` has made up for it
 * range.refused(5_000, 2_000); // "at most 2,000 blocks": never more again, until `reset`
 */
export class AdaptiveLimit {
  /** Upstream's own rule, once it has refused a size. */
  cap: number | null = null;
  readonly #options: Required<LimitOptions>;
  #value: number;

  constructor({ max, min = 1, initial = max, growth = 2 }: LimitOptions) {
    this.#options = { max, min, initial, growth };
    this.#value = initial;
  }

  get value(): number {
    return Math.floor(this.#bounded(this.#value));
  }

  /** For a failure that depends on what was asked, such as a timeout or a large reply. */
  shrink(to = this.value / 2): void {
    this.#value = this.#bounded(Math.min(this.#value, to));
  }

  /** For a size that upstream will never take. `stated` is the most that it says it takes. */
  refused(size: number, stated = Number.NaN): void {
    const cap = stated >= 1 && stated < size ? stated : Math.floor(size / 2);
    this.cap = Math.min(this.cap ?? size, cap);
  }

  /** After a success. */
  grow(factor = this.#options.growth): void {
    this.#value = this.#bounded(this.#value * factor);
  }

  reset(): void {
    this.cap = null;
    this.#value = this.#options.initial;
  }

  #bounded(value: number): number {
    const { min, max } = this.#options;
    return clamp(Math.min(value, this.cap ?? max), min, max);
  }
}

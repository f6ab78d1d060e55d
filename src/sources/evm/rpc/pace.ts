const WINDOW_MS = 1_000;
/** Fewer calls than this say too little about a rate. */
const WINDOW_CALLS = 8;
const SLOWEST = 1;
/** Above this, pacing no longer holds anything back. */
const FASTEST = 10_000;
/** A share of refusals that chance does not explain. */
const HEAVY = 0.25;

/**
 * Learns how many calls a second an endpoint allows. There is no limit until one is refused. From then on the rate
 * is reviewed each second: cut to just under what got through, then raised, slowly at first and ever faster.
 */
export class Pace {
  /** Calls a second, or null for no limit. */
  rate: number | null;
  readyAtMs = 0;
  #growth = 0.001;
  /** The most that has been seen to get through. A refusal far below it is chance, not a limit. */
  #proven = 0;
  #window = { startMs: 0, accepted: 0, refused: 0, acceptedBefore: 0 };

  constructor(rate: number | null) {
    this.rate = rate;
  }

  /** A batch larger than the provider's burst would be refused at any rate. */
  get batchSize(): number {
    return this.rate === null ? Number.POSITIVE_INFINITY : Math.max(1, Math.floor(this.rate / 10));
  }

  spend(calls: number, nowMs: number): void {
    // A timer that fired a little late does not forfeit its turn.
    if (this.rate !== null) this.readyAtMs = Math.max(this.readyAtMs, nowMs - 20) + (calls / this.rate) * 1000;
  }

  record(accepted: number, refused: number, sentAtMs: number, nowMs: number): void {
    const window = this.#window;
    if (this.rate === null) {
      this.#recordUnpaced(accepted, refused, nowMs);
    } else if (sentAtMs >= window.startMs) {
      window.accepted += accepted;
      window.refused += refused;
      const enough = window.accepted + window.refused >= Math.min(WINDOW_CALLS, this.rate);
      if (enough && nowMs - window.startMs >= WINDOW_MS) this.#review(this.rate, nowMs);
    }
  }

  #recordUnpaced(accepted: number, refused: number, nowMs: number): void {
    const elapsedMs = nowMs - this.#window.startMs;
    if (elapsedMs >= WINDOW_MS) this.#open(nowMs, elapsedMs < 2 * WINDOW_MS ? this.#window.accepted : 0);
    this.#window.accepted += accepted;
    if (refused === 0) return;

    // Replies still on their way are not counted, so this guess is low, and grows fast.
    this.rate = Math.max(4, this.#window.accepted, this.#window.acceptedBefore);
    this.#growth = 0.5;
    this.#proven = 0;
    this.readyAtMs = nowMs + WINDOW_MS / 2;
    this.#open(this.readyAtMs);
  }

  #review(rate: number, nowMs: number): void {
    const { accepted, refused, startMs } = this.#window;
    const share = refused / (accepted + refused);
    const offered = ((accepted + refused) * 1000) / (nowMs - startMs);
    const passed = rate * (1 - share);

    if (refused === 0) {
      // A rate that was not used has not been tested.
      if (offered > rate / 2) this.rate = rate * (1 + this.#growth);
      this.#growth = Math.min(1, this.#growth * 1.5);
    } else if (share < HEAVY && rate < this.#proven * 0.8) {
      this.rate = rate * 1.5;
    } else {
      this.rate = Math.max(SLOWEST, rate / 2, passed * 0.96);
      this.#growth = 0.001;
    }
    this.#proven = share < HEAVY ? Math.max(this.#proven, passed) : passed;
    if (this.rate !== null && this.rate > FASTEST) this.rate = null;
    this.#open(nowMs);
  }

  #open(startMs: number, acceptedBefore = 0): void {
    this.#window = { startMs, accepted: 0, refused: 0, acceptedBefore };
  }
}

/** Archive nodes, too, report missing state now and then. */
const MISSES_TO_BELIEVE = 3;

/** Learns how far back an endpoint's state goes. */
export class HistoryDepth {
  #oldestServed = Number.POSITIVE_INFINITY;
  #newestMissed = -1;
  #misses = 0;

  lacks(block: number | undefined): boolean {
    return block !== undefined && this.#misses >= MISSES_TO_BELIEVE && block <= this.#newestMissed;
  }

  served(block: number): void {
    this.#oldestServed = Math.min(this.#oldestServed, block);
    if (block > this.#newestMissed) return;
    this.#newestMissed = -1;
    this.#misses = 0;
  }

  missed(block: number): void {
    // With older state in hand, this is a hole or a passing fault, and not the end of its history.
    if (block >= this.#oldestServed) return;
    this.#newestMissed = Math.max(this.#newestMissed, block);
    this.#misses += 1;
  }
}

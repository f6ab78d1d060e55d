/** Full batches that must get through before a squeezed size grows by one. */
const BATCHES_PER_GROWTH = 16;

/** Learns how many calls an endpoint takes in one request. */
export class BatchSize {
  /** The provider's rule, once it has refused a batch for its length. */
  cap: number | null;
  /** Replies that are too large or too slow depend on what was asked, so this limit wears off. */
  #squeezed = Number.POSITIVE_INFINITY;

  constructor(cap: number | null) {
    this.cap = cap;
  }

  get most(): number {
    return Math.min(this.cap ?? Number.POSITIVE_INFINITY, Math.floor(this.#squeezed));
  }

  /** Takes the cap from the refusal's words if they state it, and halves otherwise. */
  refused(sent: number, message: string): void {
    if (sent === 1) return;
    const numbers = message.match(/(?<!HTTP )\b\d+/g)?.map(Number);
    const stated = numbers?.find((size) => size >= 1 && size < sent);
    this.cap = Math.min(this.cap ?? sent, stated ?? Math.floor(sent / 2));
  }

  squeeze(size: number): void {
    this.#squeezed = Math.min(this.#squeezed, Math.max(1, Math.floor(size)));
  }

  passed(sent: number): void {
    if (sent >= this.most) this.#squeezed += 1 / BATCHES_PER_GROWTH;
  }
}

import type { Row } from "./table.ts";

/** A value of a key's first field that JavaScript and every store put in the same order with any other. */
type Bound = number | bigint | string;

const isBound = (value: unknown): value is Bound =>
  typeof value === "string" ? /^[ -~]*$/.test(value) : typeof value === "number" || typeof value === "bigint";

/** Null where there is no key, and undefined where the keys are not known. */
type Highest = Bound | null | undefined;

/** How far up a table's keys go, by their first field. No row has a higher key, so it needs no looking for. */
export class KeyRange {
  readonly field: string;
  #stored: Highest;
  /** Of the stored rows and those that have changed since. */
  #any: Highest;

  constructor(field: string) {
    this.field = field;
  }

  /** @param highest The value in the store's last key, or null if the table is empty. */
  load(highest: unknown): void {
    this.#stored = this.#any = highest === null || isBound(highest) ? highest : undefined;
  }

  isAboveStored(key: Row): boolean {
    return this.#isAbove(key, this.#stored);
  }

  isAboveAll(key: Row): boolean {
    return this.#isAbove(key, this.#any);
  }

  /** Takes note of a changed row. True if its key is above all others. */
  extend(key: Row): boolean {
    if (!this.isAboveAll(key)) return false;
    this.#any = key[this.field] as Bound;
    return true;
  }

  afterCommit(): void {
    this.#stored = this.#any;
  }

  #isAbove(key: Row, highest: Highest): boolean {
    return highest === null || (highest !== undefined && (key[this.field] as Bound) > highest);
  }
}

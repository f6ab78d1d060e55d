// What the archive has to know of the handlers' rows: where each was inserted, and whether old ones are needed.
import type { PrunedRows } from "../../../../runtime/source.ts";
import type { RowCache } from "../../../../store/row-cache.ts";
import type { Row } from "../../../../store/table.ts";
import { BatchJournal, type Insertion, journalOf } from "../../../../sync/append-only/journal.ts";
import { PrunedRowError } from "../../../../sync/append-only/model.ts";
import type { ProjectionContext } from "../../../../sync/stream/definition.ts";
import type { Delivery } from "./deliveries.ts";
import type { RowRules } from "./row-rules.ts";

/** Whether the key is made from what only this event or its block has, so that no earlier block can have used it. */
function isOfEvent({ keyFields }: RowRules, key: Row, { event, log }: Delivery): boolean {
  const values = keyFields.map((field) => String(key[field]));
  const has = (part: string) => values.some((value) => value.includes(part));
  if (has(event.id) || has(log.transactionHash) || has(log.blockHash)) return true;
  const words = values.flatMap((value) => value.split(/[\W_]/));
  return words.length > 1 && [log.block, log.logIndex].every((number) => words.includes(String(number)));
}

/** Whether the key has an integer above those of all pruned rows, as one that counts up does. */
function isAbove({ keyFields }: RowRules, key: Row, { greatest }: PrunedRows): boolean {
  return keyFields.some(
    (field) => Object.hasOwn(greatest, field) && (key[field] as bigint) > BigInt(greatest[field] as string),
  );
}

export class RowHistory {
  readonly #journal: BatchJournal;
  readonly #pruned: ReadonlyMap<string, PrunedRows>;
  readonly #current: () => Delivery;
  #needed: string | undefined;

  constructor({ updated, pruned }: ProjectionContext["appendOnly"], current: () => Delivery) {
    this.#journal = new BatchJournal(updated);
    this.#pruned = pruned;
    this.#current = current;
  }

  changed({ name, keyFields }: RowRules, key: Row, before: Row | undefined): void {
    const { log } = this.#current();
    if (before) {
      this.#journal.updated(name);
      return;
    }
    const insertion: Insertion = [log.block, log.timestamp];
    for (const field of keyFields) insertion.push(typeof key[field] === "bigint" ? String(key[field]) : key[field]);
    this.#journal.inserted(name, insertion);
  }

  missed(rules: RowRules, key: Row): void {
    const pruned = this.#pruned.get(rules.name);
    if (pruned && !isAbove(rules, key, pruned) && !isOfEvent(rules, key, this.#current())) this.#needed = rules.name;
  }

  /** Called after each handler, which could have caught an error itself. */
  requireWhole(): void {
    if (this.#needed !== undefined) throw new PrunedRowError(this.#needed);
  }

  write(cache: RowCache, source: string, throughBlock: number): void {
    this.#journal.write(cache, journalOf(source), throughBlock);
  }
}

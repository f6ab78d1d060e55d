// Keeps the children in memory in step with the stored ones, and tells what must be read again when they change.
import { mapValues } from "es-toolkit";
import type { Address } from "viem";
import type { Retraction } from "../../../sync/stream/definition.ts";
import { announcements, type Child, KnownChildren, removeChildren, withoutChildren } from "./children.ts";
import type { Filter } from "./filters.ts";
import type { RawLog } from "./model.ts";
import type { EventsStep } from "./state.ts";

export class ChildTracker {
  readonly #filters: readonly Filter[];
  readonly #onLoad: () => void;
  /** The children, and the history that they are those of: its epoch, and how far it has been read. */
  #known: { children: KnownChildren; epoch: string; through: number } | undefined;
  /** Children that were found behind the cursor. Later blocks were read without them. */
  readonly #late = new Set<Address>();

  /** @param onLoad Drops what was read ahead with the former children. */
  constructor(filters: readonly Filter[], onLoad: () => void) {
    this.#filters = filters;
    this.#onLoad = onLoad;
  }

  /** Loaded again after a rollback, and if the database has been restored to a time that this object has not seen. */
  async known({ state, db, number }: EventsStep) {
    const { epoch, cursor } = state;
    if (this.#known?.epoch === epoch && this.#known.through >= cursor) return this.#known;
    const hasFactories = this.#filters.some(({ announced }) => announced);
    const children = hasFactories ? await KnownChildren.load(db, number) : new KnownChildren();
    this.#onLoad();
    this.#late.clear();
    this.#known = { children, epoch, through: cursor };
    return this.#known;
  }

  /** Only the stored children will be known next time. */
  forget(): void {
    this.#known = undefined;
  }

  noteLate(children: readonly Child[]): void {
    for (const { address } of children) this.#late.add(address);
  }

  /** A child that is found behind the cursor may have logs in the later blocks that were read without it. */
  invalidates(logs: readonly RawLog[]): Record<string, number> {
    return this.#readAgainFor(announcements(this.#filters, logs).filter(({ address }) => this.#late.has(address)));
  }

  /** A child whose announcement is gone was none, so its logs must go too. */
  retracts(stored: readonly RawLog[], logs: readonly RawLog[], step: EventsStep): Retraction | undefined {
    const gone = withoutChildren(announcements(this.#filters, stored), announcements(this.#filters, logs));
    if (gone.length === 0) return undefined;
    this.forget();
    return { writes: [removeChildren(step.number, gone)], invalid: this.#readAgainFor(gone) };
  }

  /** By filter, the first block that was read with these children missing or wrong. */
  #readAgainFor(changed: readonly Child[]): Record<string, number> {
    const since = mapValues(
      Object.groupBy(changed, ({ filter }) => filter),
      (children) => children?.[0]?.block,
    );
    const stale = this.#filters.map(({ id, parent }) => [id, parent && since[parent.filter.id]] as const);
    return Object.fromEntries(stale.filter((entry): entry is [string, number] => typeof entry[1] === "number"));
  }
}

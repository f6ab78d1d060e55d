// `context.db`.
import type { Row, Table } from "../../../../store/table.ts";
import type { Db } from "../types.ts";
import { type Invocation, MisuseError, Operation, Task } from "./invocation.ts";
import type { RowRules } from "./row-rules.ts";

/** Where a handler's rows are. A stored row is never changed, only replaced. */
export interface Rows {
  /** A row that seems absent may only not have been fetched, and the handler is to get as far as it can. */
  readonly isTrial?: boolean;
  /** Throws for a table that the source does not list. */
  rules(table: Table): RowRules;
  /** Undefined if the rows with these keys are all at hand already. */
  fetch(rules: RowRules, keys: readonly Row[]): Promise<void> | undefined;
  get(rules: RowRules, key: Row): Row | undefined;
  /** Hears that what a handler does depends on there being no row with this key. */
  missed?(rules: RowRules, key: Row): void;
  /** @param row Undefined deletes it. */
  set(rules: RowRules, key: Row, row: Row | undefined, before: Row | undefined): void;
}

type Patch = Row | ((row: Row) => Row);

/** Takes an object's values as they are now, since the write comes later. */
const capture = (rules: RowRules, patch: Patch): Patch => (typeof patch === "function" ? patch : rules.patch(patch));

function applyPatch(rows: Rows, rules: RowRules, before: Row, patch: Patch): Row {
  const fields = typeof patch === "function" ? rules.patch(patch(rules.copy(before))) : patch;
  for (const field of rules.keyFields) {
    if (field in fields && fields[field] !== before[field]) {
      throw new MisuseError(`${rules.name}.${field} is part of the key, and cannot be changed`);
    }
  }
  const row = { ...before, ...fields };
  rows.set(rules, row, row, before);
  return rules.copy(row);
}

function lookUp(rows: Rows, rules: RowRules, key: Row): Row | undefined {
  const row = rows.get(rules, key);
  if (!row) rows.missed?.(rules, key);
  return row;
}

function queue<T>(invocation: Invocation, rows: Rows, rules: RowRules, keys: readonly Row[], work: () => T) {
  return invocation.queue(new Task(invocation, () => rows.fetch(rules, keys)?.then(work) ?? work()));
}

/** Before any row is written, so that a handler that catches the error finds none of them. */
function refuseConflicts(rows: Rows, rules: RowRules, given: readonly Row[]): void {
  const taken = given.find((row) => lookUp(rows, rules, row));
  if (taken) {
    const fix = "add onConflictDoUpdate or onConflictDoNothing";
    throw new MisuseError(`${rules.name} has a row with ${rules.describeKey(taken)} already: ${fix}`);
  }
  if (given.length < 2) return;
  for (const [key, alike] of Map.groupBy(given, rules.describeKey)) {
    if (alike.length > 1) throw new MisuseError(`${rules.name} was given two rows with ${key}`);
  }
}

type Inserted = Row | null | (Row | null)[];

class Insert extends Operation<Inserted> {
  readonly #rows: Rows;
  readonly #rules: RowRules;
  readonly #given: Row[];
  readonly #isMany: boolean;
  #onConflict: Patch | "fail" | "nothing" = "fail";

  constructor(invocation: Invocation, rows: Rows, rules: RowRules, values: Row | Row[]) {
    super(invocation);
    this.#rows = rows;
    this.#rules = rules;
    this.#isMany = Array.isArray(values);
    this.#given = Array.isArray(values) ? values.map(rules.row) : [rules.row(values)];
  }

  onConflictDoNothing(): this {
    this.#onConflict = "nothing";
    return this;
  }

  onConflictDoUpdate(patch: Patch): this {
    this.#onConflict = capture(this.#rules, patch);
    return this;
  }

  protected work(): Inserted | Promise<Inserted> {
    return this.#rows.fetch(this.#rules, this.#given)?.then(this.#insertAll.bind(this)) ?? this.#insertAll();
  }

  #insertAll(): Inserted {
    if (this.#onConflict === "fail") refuseConflicts(this.#rows, this.#rules, this.#given);
    return this.#isMany ? this.#given.map(this.#insertOne, this) : this.#insertOne(this.#given[0] as Row);
  }

  #insertOne(row: Row): Row | null {
    const rows = this.#rows;
    const rules = this.#rules;
    const onConflict = this.#onConflict;
    const before = onConflict === "fail" ? undefined : lookUp(rows, rules, row);
    if (before) return typeof onConflict === "string" ? null : applyPatch(rows, rules, before, onConflict);
    rows.set(rules, row, row, undefined);
    return rules.copy(row);
  }
}

export function openDb(invocation: Invocation, rows: Rows): Db {
  const db = {
    find(table: Table, given: Row) {
      const rules = rows.rules(table);
      const key = rules.key(given);
      return queue(invocation, rows, rules, [key], () => {
        const row = lookUp(rows, rules, key);
        return row ? rules.copy(row) : null;
      });
    },

    insert: (table: Table) => ({
      values: (values: Row | Row[]) => invocation.queue(new Insert(invocation, rows, rows.rules(table), values)),
    }),

    update: (table: Table, given: Row) => ({
      set(patch: Patch) {
        const rules = rows.rules(table);
        const key = rules.key(given);
        const captured = capture(rules, patch);
        return queue(invocation, rows, rules, [key], () => {
          const before = lookUp(rows, rules, key);
          if (!before && rows.isTrial) return key;
          if (!before) throw new MisuseError(`${rules.name} has no row with ${rules.describeKey(key)} to update`);
          return applyPatch(rows, rules, before, captured);
        });
      },
    }),

    delete(table: Table, given: Row) {
      const rules = rows.rules(table);
      const key = rules.key(given);
      return queue(invocation, rows, rules, [key], () => {
        const before = lookUp(rows, rules, key);
        if (before) rows.set(rules, key, undefined, before);
        return before !== undefined;
      });
    },
  };
  return db as unknown as Db;
}

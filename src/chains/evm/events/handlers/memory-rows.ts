import type { Row, Table } from "../../../../store/table.ts";
import type { Rows } from "./db.ts";
import type { RowRules } from "./row-rules.ts";

/** Rows that are never stored: those of a unit test, or of a trial run on top of the real ones. */
export class MemoryRows implements Rows {
  readonly rules: (table: Table) => RowRules;
  readonly #beneath: ((rules: RowRules, key: Row) => Row | undefined) | undefined;
  readonly #tables = new Map<RowRules, Map<string, Row | undefined>>();

  /** @param beneath Gives a row that has not been written here. */
  constructor(rules: (table: Table) => RowRules, beneath?: (rules: RowRules, key: Row) => Row | undefined) {
    this.rules = rules;
    this.#beneath = beneath;
  }

  fetch(): undefined {
    return undefined;
  }

  get(rules: RowRules, key: Row): Row | undefined {
    const rows = this.#tables.get(rules);
    const id = rules.describeKey(key);
    return rows?.has(id) ? rows.get(id) : this.#beneath?.(rules, key);
  }

  set(rules: RowRules, key: Row, row: Row | undefined): void {
    const rows = this.#tables.get(rules) ?? new Map();
    this.#tables.set(rules, rows.set(rules.describeKey(key), row));
  }

  /** Takes over the other's writes. */
  addAll(other: MemoryRows): void {
    for (const [rules, rows] of other.#tables)
      this.#tables.set(rules, new Map([...(this.#tables.get(rules) ?? []), ...rows]));
  }

  /** In the order in which their keys were first written. */
  all(rules: RowRules): Row[] {
    return [...(this.#tables.get(rules)?.values() ?? [])].filter((row) => row !== undefined);
  }
}

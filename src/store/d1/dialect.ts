import { type SQL, sql } from "drizzle-orm";
import { range } from "es-toolkit";
import { ValueList } from "../database.ts";
import { BaseDialect } from "../dialect.ts";
import { gridQueries } from "./grid.ts";

class D1Dialect extends BaseDialect {
  readonly grid = gridQueries;
  readonly now = sql`unixepoch()`;

  /** D1 binds every number as a float, which is wrong for `/` and `%`, and keeps a key from being looked up exactly. */
  override escapeParam(_index: number, value?: unknown): string {
    if (value instanceof ValueList) {
      const { length } = value.columns;
      const cells = length > 1 ? range(length).map((index) => `value ->> ${index}`) : "value";
      return `${length > 0 ? "IN " : ""}(SELECT ${cells} FROM json_each(?))`;
    }
    return Number.isSafeInteger(value) ? "CAST(? AS INTEGER)" : "?";
  }

  override sqlToQuery(query: SQL, invokeSource?: "indexes") {
    const compiled = super.sqlToQuery(query, invokeSource);
    const params = compiled.params.map((value) => (value instanceof ValueList ? JSON.stringify(value.values) : value));
    return { ...compiled, params };
  }
}

export const dialect = new D1Dialect();

import { getTableName, is } from "drizzle-orm";
import { getTableConfig, SQLiteTable } from "drizzle-orm/sqlite-core";
import { isEqual, memoize, sumBy } from "es-toolkit";
import { digest } from "../core/digest.ts";
import { CORE_TABLES } from "./schema.ts";
import { describeTable } from "./shape.ts";
import { isEngineTable, ownershipOf, RESERVED_NAME, type Table } from "./table.ts";
import { viewProblems } from "./views.ts";

/** What the store needs to know of a source. */
export interface TableOwner {
  readonly id: string;
  /** The id that the source had before. It takes over the rows and progress that are stored under that id. */
  readonly formerId?: string;
  /** Every table that it writes. They are created, and kept in this shape, before anything reads them. */
  readonly tables: readonly Table[];
  /** Those of `tables` that a rebuild can fill anew, so that their shape may change in any way. */
  readonly derivedTables?: readonly Table[];
}

function* tableProblems(id: string, table: Table): Generator<string> {
  const { name, foreignKeys } = getTableConfig(table);
  if (RESERVED_NAME.test(name) && !isEngineTable(table)) {
    yield `${id} declares the table ${name}: that name is reserved, so choose another`;
  }
  if (foreignKeys.length > 0) {
    yield `${id} declares a foreign key on ${name}: remove it, since tables are written and rebuilt one by one`;
  }
}

/** The archive's list reads a manifest for each, and a request may make only 1,000 such calls on the Free plan. */
const MAX_TABLES = 500;

/** What is wrong with the sources' tables and former ids, for `defineConfig` to refuse. */
export function* declarationProblems(sources: readonly TableOwner[]): Generator<string> {
  const count = sumBy(sources, ({ tables }) => tables?.length ?? 0);
  if (count > MAX_TABLES) {
    yield `The sources have ${count} tables, and the limit is ${MAX_TABLES}: leave out the events of an ABI that you do not need`;
  }
  const first = new Map<string, { id: string; table: Table }>();
  for (const { id, formerId, tables, derivedTables = [] } of sources) {
    const rival = sources.find((other) => other.id === formerId || (other.id !== id && other.formerId === formerId));
    if (formerId !== undefined && rival) {
      yield `${id} has the formerId "${formerId}", which ${rival.id} uses: only one source can have those rows`;
    }
    if (!Array.isArray(tables) || !tables.every((table) => is(table, SQLiteTable))) {
      yield `${id} does not declare its tables: list each sqliteTable that it writes in \`tables\``;
      continue;
    }
    for (const table of derivedTables) {
      if (!tables.includes(table)) yield `${id} has ${getTableName(table)} in derivedTables: list it in tables too`;
    }
    for (const table of tables) {
      yield* tableProblems(id, table);
      const name = getTableName(table);
      const earlier = first.get(name.toLowerCase()) ?? { id, table };
      first.set(name.toLowerCase(), earlier);
      if (!isEqual(describeTable(earlier.table), describeTable(table))) {
        yield `${earlier.id} and ${id} declare different tables named ${name}: rename one of them`;
      }
    }
  }
  yield* viewProblems(
    sources.filter(({ tables }) => Array.isArray(tables) && tables.every((one) => is(one, SQLiteTable))),
  );
}

/** Changes whenever the database has to be looked at again. Computed once for each config. */
export const fingerprint: (sources: readonly TableOwner[]) => Promise<string> = memoize(
  (sources: readonly TableOwner[]) =>
    digest([
      CORE_TABLES.map(describeTable),
      sources.map(({ id, formerId, tables }) => [id, formerId, tables.map(describeTable), tables.map(ownershipOf)]),
    ]),
);

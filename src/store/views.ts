// The views that join the sources' parts of a table, under the name that readers know.
import { getTableName } from "drizzle-orm";
import { isEqual, omit, uniq } from "es-toolkit";
import { ConfigError } from "../core/errors.ts";
import { describeTable, type TableShape } from "./shape.ts";
import { asPart, type Table, tableNamed } from "./table.ts";
import type { SourcePart, Write } from "./write.ts";

type Owners = readonly { id: string; tables: readonly Table[] }[];

/** By the view's name, in the order of the config. */
export function partsByView(sources: Owners): Map<string, [SourcePart, ...SourcePart[]]> {
  const parts = sources.flatMap(({ id, tables }) => tables.filter(asPart).map((table) => ({ source: id, table })));
  return Map.groupBy(parts, ({ table }) => asPart(table)?.view) as never;
}

function comparable(table: Table) {
  const shape = describeTable(table);
  return { ...omit(shape, ["name"]), fields: Object.keys(table), indexes: shape.indexes.map((one) => one.definition) };
}

export function* viewProblems(sources: Owners): Generator<string> {
  for (const [view, [first, ...others]] of partsByView(sources)) {
    const rival = sources.find(({ tables }) => tables.some((table) => getTableName(table).toLowerCase() === view));
    if (rival) yield `${first.source} declares the table ${view}, and ${rival.id} has one of that name: rename one`;
    const hasSourceColumn = describeTable(first.table).columns.some(({ name }) => name.toLowerCase() === "source");
    for (const { source, table } of others) {
      if (source === first.source) {
        yield `${source} lists two tables that are both named ${view} in SQL: rename one of them`;
      } else if (!isEqual(comparable(table), comparable(first.table))) {
        yield `${first.source} and ${source} declare different tables named ${view}: rename one of them`;
      } else if (hasSourceColumn) {
        yield `${first.source} and ${source} share ${view}, so its column source tells them apart: rename your own`;
      }
    }
  }
}

/** The views that the config wants, and those that an earlier one may have left. */
export function viewNames(sources: Owners, known: readonly { shape: TableShape | null }[]): string[] {
  return uniq([...partsByView(sources).keys(), ...known.flatMap(({ shape }) => shape?.view ?? [])]);
}

/** @param isTable Whether the database will have a table of that name when the views are made. */
export function createViews(sources: Owners, isTable: (name: string) => boolean): Write[] {
  return [...partsByView(sources)].map(([view, parts]) => {
    if (isTable(view)) {
      throw new ConfigError(
        `${parts[0].source} declares the table ${view}, but the database has another of that name. ` +
          "Rename yours, or delete the source that wrote that one with `tidemark drop`.",
      );
    }
    return { type: "create-view", table: tableNamed(view), parts };
  });
}

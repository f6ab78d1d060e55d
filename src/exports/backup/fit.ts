// Whether a Worker's config can take a backup over, by the rules that apply to a deploy on a database with its data.
import { getTableName } from "drizzle-orm";
import { ConfigError } from "../../core/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Source } from "../../runtime/source.ts";
import { openProgress } from "../../runtime/source-view.ts";
import { unpackState } from "../../store/large-state.ts";
import { affinity } from "../../store/shape.ts";
import type { StoredTable } from "../../store/store.ts";
import { asPart } from "../../store/table.ts";
import { tableChanges } from "../../store/table-changes.ts";
import { createViews } from "../../store/views.ts";
import type { Contents } from "./format.ts";

function asStored({ shape, rows }: Contents["tables"][number]): StoredTable {
  return {
    name: shape.name,
    hasRows: rows > 0,
    primaryKey: shape.primaryKey,
    indexes: [],
    columns: shape.columns.map((column) => ({
      ...column,
      isOfType: ({ type }) => affinity(type) === affinity(column.type),
      hasDefault: column.default !== null,
    })),
  };
}

function checkTables({ id, tables, derivedTables = [] }: Source, storedId: string, contents: Contents): void {
  for (const table of tables) {
    const name = getTableName(asPart(table)?.underId(storedId) ?? table);
    const held = contents.tables.find(({ shape }) => shape.name === name);
    if (!held) continue;
    tableChanges({
      table,
      stored: asStored(held),
      before: contents.declarations.find((row) => row.name === name && row.shape)?.shape ?? undefined,
      isDerived: derivedTables.includes(table),
      advice: `Give ${id} the table as it was.`,
    });
  }
}

/** Throws a `ConfigError` that names the cause. */
export async function checkFit({ sources, settings }: Runtime, contents: Contents): Promise<void> {
  if (contents.simulated !== settings.SIMULATED) {
    const networks = (simulated: boolean) => (simulated ? "simulated networks" : "real networks");
    throw new ConfigError(
      `It is of ${networks(contents.simulated)}, and this Worker reads ${networks(settings.SIMULATED)}.`,
    );
  }
  const stored = (id: string | undefined) => contents.progress.find(({ source, state }) => source === id && state);
  for (const source of sources) {
    const [own, former] = [stored(source.id), stored(source.formerId)];
    if (own && former) throw new ConfigError(`It has data of both ${source.id} and its formerId ${source.formerId}.`);
    const row = own ?? former;
    const conflict = row && !row.dropping && openProgress(source, await unpackState(row)).conflict;
    if (conflict) throw new ConfigError(conflict);
    checkTables(source, row?.source ?? source.id, contents);
  }
  const ids = sources.flatMap(({ id, formerId }) => [id, formerId]);
  if (!contents.configured.some((id) => ids.includes(id))) {
    throw new ConfigError(
      `It is of ${contents.configured.join(", ")}, and the config has only ${sources.map(({ id }) => id).join(", ")}. ` +
        "If a source was renamed, give it a formerId.",
    );
  }
  createViews(sources, (name) => contents.tables.some(({ shape, rows }) => shape.name === name && rows > 0));
}

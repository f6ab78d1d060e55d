// Pure: what a stream's state says of its append-only tables.
import { getTableName } from "drizzle-orm";
import { mapValues } from "es-toolkit";
import type { PrunedRows, PrunedTable } from "../../runtime/source.ts";
import { asPart } from "../../store/table.ts";
import type { Write } from "../../store/write.ts";
import type { StreamState } from "../stream/state.ts";
import { type AppendOnlyState, type AppendOnlyTable, newBuild, type TableProgress } from "./model.ts";

function rewind({ until, pruned, ...rest }: TableProgress, end: number): TableProgress {
  return {
    ...rest,
    until: Math.min(until, end),
    pruned: pruned && { ...pruned, before: Math.min(pruned.before, end) },
  };
}

/** What a commit that stages, swaps or rolls back the tables means for their archive. */
export function afterWrites(
  { appendOnly, cursor }: StreamState,
  writes: readonly Write[],
): AppendOnlyState | undefined {
  const has = (type: Write["type"]) => writes.some((write) => write.type === type);
  if (has("stage")) return { live: newBuild(), ...appendOnly, staged: newBuild() };
  if (!appendOnly) return undefined;
  const { live, staged = newBuild(), kept } = appendOnly;
  if (has("swap"))
    return { live: staged, kept, isOutdated: Object.keys({ ...live.tables, ...staged.tables }).length > 0 };
  if (Object.values(live.tables).every(({ until }) => until <= cursor + 1)) return appendOnly;
  const tables = mapValues(live.tables, (progress) => rewind(progress, cursor + 1));
  return { ...appendOnly, live: { ...live, tables }, isOutdated: true };
}

export const isRetained = ({ name, retain }: AppendOnlyTable, { appendOnly }: StreamState): boolean =>
  retain !== undefined && !appendOnly?.kept?.tables.includes(name);

/** What a projection has to know of the tables that it fills. Copies that are not a rebuild's are never pruned. */
export function tablesKnown(tables: readonly AppendOnlyTable[], state: StreamState, isLive: boolean) {
  const { live, staged } = state.appendOnly ?? {};
  const build = isLive ? live : state.rebuild && staged;
  const pruned = new Map<string, PrunedRows>();
  for (const table of tables) {
    const rows = build?.tables[table.name]?.pruned;
    if (rows && isRetained(table, state)) pruned.set(table.name, rows);
  }
  // A rebuild finds out anew.
  const updated = tables.map(({ name }) => name).filter((name) => isLive && live?.tables[name]?.updated);
  return { updated, pruned };
}

export function prunedTables(tables: readonly AppendOnlyTable[], { appendOnly }: StreamState): PrunedTable[] {
  return tables.flatMap(({ name, table }) => {
    const pruned = appendOnly?.live.tables[name]?.pruned;
    return pruned ? { ...pruned, name, sqlNames: [getTableName(table), asPart(table)?.view ?? []].flat() } : [];
  });
}

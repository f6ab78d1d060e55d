import { and, eq, gte, lt } from "drizzle-orm";
import { chunk, pick, uniq } from "es-toolkit";
import { intersect, type Ranges, union } from "../../core/ranges.ts";
import { type LogCursor, readLog } from "../../store/commit-log.ts";
import { type Database, openDatabase } from "../../store/database.ts";
import { duneExports } from "../../store/schema.ts";
import type { Store } from "../../store/store.ts";
import { remove, upsert } from "../../store/write.ts";
import { pointsWithin } from "../../sync/grid/grid.ts";
import type { AnySeries } from "../../sync/series/model.ts";
import type { Commits, SeriesReader } from "../../sync/series/reader.ts";

/** Times, by series id. */
export type BySeries = Map<string, Ranges>;

/**
 * What Dune lacks. The cursor turns each commit into pending times, and only Dune's confirmation takes one off. So the
 * cursor keeps up with the log while Dune is down, and a point that changed twice in between is sent once.
 */
export interface ExportState {
  generation: string;
  cursor: LogCursor | null;
  /** By series id, a hash of all that its rows depend on besides the readings. */
  recipes: Record<string, string>;
  pending: BySeries;
  /** Where Dune may hold a value. Kept only for a table that has no row for a failed call. */
  valued: BySeries;
}

/** Most series have the same ranges, which are stored once. */
type Packed = [ids: string[], times: Ranges][];

/** One row of the stored state, with some of the series. */
interface StoredPage extends Pick<ExportState, "generation" | "cursor" | "recipes"> {
  pending?: Packed;
  /** The first release's name for `pending`. */
  owed?: Packed;
  valued: Packed;
}

/** A row holds 2 MB at most, and a series takes up to some 400 bytes of it. */
const SERIES_PER_PAGE = 2_000;

function pack(bySeries: BySeries, ids: readonly string[]): Packed {
  const withTimes = ids.filter((id) => bySeries.get(id)?.length);
  const groups = Map.groupBy(withTimes, (id) => String(bySeries.get(id)));
  return [...groups.values()].map((group) => [group, bySeries.get(group[0] as string) ?? []]);
}

const unpack = (packed: Packed): BySeries =>
  new Map(packed.flatMap(([ids, times]) => ids.map((id) => [id, times] as const)));

export function addTimes(bySeries: BySeries, id: string, times: Ranges): void {
  bySeries.set(id, union(bySeries.get(id) ?? [], times));
}

function toPages({ generation, cursor, recipes, pending, valued }: ExportState): StoredPage[] {
  const ids = uniq([...Object.keys(recipes), ...valued.keys()]);
  return chunk(ids, SERIES_PER_PAGE).map((some) => ({
    generation,
    cursor,
    recipes: pick(recipes, some),
    pending: pack(pending, some),
    valued: pack(valued, some),
  }));
}

/** The stored state, or an empty one if that is of another generation. `save` writes only if something has changed. */
export async function openExportState(store: Store, target: string, generation: string) {
  // The first page is stored under the target, and the others under `<target>.<page>`.
  const isPage = and(gte(duneExports.target, target), lt(duneExports.target, `${target}/`));
  const rows = await openDatabase(store).select().from(duneExports).where(isPage);
  const found = rows.map((row) => row.state as StoredPage).filter((page) => page.generation === generation);
  const state: ExportState = {
    generation,
    cursor: found[0]?.cursor ?? null,
    recipes: Object.assign({}, ...found.map(({ recipes }) => recipes)),
    pending: unpack(found.flatMap(({ pending, owed }) => pending ?? owed ?? [])),
    valued: unpack(found.flatMap(({ valued }) => valued)),
  };

  let saved = new Map(rows.map((row) => [row.target, JSON.stringify(row.state)]));
  async function save(): Promise<void> {
    const pages = toPages(state).map((page, index) => ({
      target: index > 0 ? `${target}.${index}` : target,
      state: page,
    }));
    const texts = new Map(pages.map((page) => [page.target, JSON.stringify(page.state)]));
    const changed = pages.filter((page) => texts.get(page.target) !== saved.get(page.target));
    const gone = [...saved.keys()].filter((key) => !texts.has(key));
    if (changed.length + gone.length === 0) return;
    await store.write([
      upsert(duneExports, changed),
      ...gone.map((key) => remove(duneExports, eq(duneExports.target, key))),
    ]);
    saved = texts;
  }
  return { state, save };
}

/** Twice what the log keeps, so only a log that has gone untrimmed is too long to read. */
const MAX_COMMITS = 20_000;

/** Moves the cursor, and gives the commits that it passed. */
export async function followLog(db: Database, state: ExportState): Promise<Commits> {
  const { commits, cursor } = await readLog(db, state.cursor, MAX_COMMITS);
  state.cursor = cursor;
  return commits;
}

/** Makes pending what the commits and the config have changed. The views must have been read after the commits. */
export function addPending(
  state: ExportState,
  commits: Commits,
  reader: SeriesReader,
  recipes: ReadonlyMap<AnySeries, string>,
): void {
  const changes = reader.changes(commits);
  const pending: BySeries = new Map();
  for (const [series, recipe] of recipes) {
    const { stored } = reader.coverage(series);
    const changed = state.recipes[series.id] === recipe ? changes(series) : stored;
    // A point that is not stored becomes pending with the commit that stores it.
    const times = pointsWithin(union(state.pending.get(series.id) ?? [], changed), series.interval);
    pending.set(series.id, intersect(times, stored));
  }
  Object.assign(state, { recipes: Object.fromEntries([...recipes].map(([{ id }, recipe]) => [id, recipe])), pending });
}

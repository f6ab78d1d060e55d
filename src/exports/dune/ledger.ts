import { eq } from "drizzle-orm";
import { digest } from "../../core/digest.ts";
import { type Ranges, union } from "../../core/ranges.ts";
import { commitsAfter, endOfLog, type LogCursor, type LoggedCommit } from "../../store/commit-log.ts";
import { type Database, openDatabase } from "../../store/database.ts";
import type { Store } from "../../store/store.ts";
import { upsert } from "../../store/write.ts";
import type { GridView } from "../../sync/grid/grid-view.ts";
import type { DuneLayout } from "./layout.ts";
import { duneLedgers } from "./schema.ts";

/** Times, by series id. */
export type BySeries = Map<string, Ranges>;

/**
 * What Dune is owed. The cursor turns each commit into debts, and only Dune's confirmation pays one off. So the cursor
 * keeps up with the log while Dune is down, and a point that changed twice in between is sent once.
 */
export interface Ledger {
  generation: string;
  cursor: LogCursor | null;
  /** By series id, a hash of all that its rows depend on besides the readings. */
  recipes: Record<string, string>;
  owed: BySeries;
  /** Where Dune may hold a value. Kept only for a table that has no row for a failed call. */
  valued: BySeries;
}

/** Most series have the same ranges, which are stored once. */
type Packed = [ids: string[], times: Ranges][];

type StoredLedger = Omit<Ledger, "owed" | "valued"> & { owed: Packed; valued: Packed };

function pack(bySeries: BySeries): Packed {
  const entries = [...bySeries].filter(([, times]) => times.length > 0);
  const alike = Map.groupBy(entries, ([, times]) => String(times));
  return [...alike.values()].map((group) => [group.map(([id]) => id), group[0]?.[1] ?? []]);
}

const unpack = (packed: Packed = []): BySeries =>
  new Map(packed.flatMap(([ids, times]) => ids.map((id) => [id, times] as const)));

export function addTimes(bySeries: BySeries, id: string, times: Ranges): void {
  bySeries.set(id, union(bySeries.get(id) ?? [], times));
}

/** The stored ledger, or an empty one if that is of another generation. `save` writes only what has changed. */
export async function openLedger(store: Store, target: string, generation: string) {
  const [row] = await openDatabase(store).select().from(duneLedgers).where(eq(duneLedgers.target, target));
  const found = row?.ledger as StoredLedger | undefined;
  const { cursor = null, recipes = {}, owed, valued } = found?.generation === generation ? found : {};
  const ledger: Ledger = { generation, cursor, recipes, owed: unpack(owed), valued: unpack(valued) };

  let saved = JSON.stringify(found);
  async function save(): Promise<void> {
    const stored: StoredLedger = { ...ledger, owed: pack(ledger.owed), valued: pack(ledger.valued) };
    const text = JSON.stringify(stored);
    if (text === saved) return;
    await store.write([upsert(duneLedgers, [{ target, ledger: stored }])]);
    saved = text;
  }
  return { ledger, save };
}

/** Twice what the log keeps, so that a longer one is one that has not been trimmed for a while. */
const MAX_COMMITS = 20_000;

/** Moves the cursor, and gives the commits that it passed: null if they are unknown, so that anything may have changed. */
export async function followLog(db: Database, ledger: Ledger): Promise<LoggedCommit[] | null> {
  const commits = ledger.cursor && (await commitsAfter(db, ledger.cursor, MAX_COMMITS));
  if (!commits || commits.length === MAX_COMMITS) {
    ledger.cursor = await endOfLog(db);
    return null;
  }
  const last = commits.at(-1);
  if (last) ledger.cursor = { seq: last.seq, revision: last.revision };
  return commits;
}

/** Enters what the commits and the config have changed. The views must have been read after the commits. */
export async function enterDebts(
  ledger: Ledger,
  commits: readonly LoggedCommit[] | null,
  grids: readonly GridView[],
  layout: DuneLayout,
): Promise<void> {
  const [recipes, owed]: [Ledger["recipes"], BySeries] = [{}, new Map()];
  for (const grid of grids) {
    const { source } = grid;
    const history = grid.timesOf(source.series);
    const own = commits?.filter((commit) => commit.source === source.id) ?? [];
    const ofAll = union(own.flatMap(({ calls, ranges }) => (calls ? [] : ranges)));
    const ofSome = own.filter(({ calls }) => calls);

    for (const series of source.series) {
      const { id, key, decimals, endBlock } = series;
      const from = grid.spanOf(series)?.from;
      recipes[id] = await digest([layout.labelsOf(series), key, decimals, source.interval, from, endBlock]);
      const rewritten = !commits || ledger.recipes[id] !== recipes[id] ? history : [];
      const ofThis = ofSome.flatMap(({ calls, ranges }) => (calls?.includes(key) ? ranges : []));
      owed.set(id, union(ledger.owed.get(id) ?? [], rewritten, ofAll, ofThis));
    }
  }
  Object.assign(ledger, { recipes, owed });
}

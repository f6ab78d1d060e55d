import { and, eq, gte, inArray, lt, sql } from "drizzle-orm";
import { type Database, readAll } from "./database.ts";
import { commits, KEYS_PER_SOURCE, progress } from "./schema.ts";
import { remove, type Write } from "./write.ts";

// Each source has a log of its own, numbered under its fence. One sequence for all would not do: where writers run
// side by side, a later number can commit first, and a follower would then skip the earlier one for good.

/** Names a commit in one source's log. The first characters of its revision are enough. */
export interface LogPosition {
  seq: number;
  revision: string;
}

export type LoggedCommit = LogPosition & Pick<typeof commits.$inferSelect, "ranges" | "calls">;

/** By `progress.number`, the last commit of each source that a follower has dealt with. */
export type LogCursor = Record<number, LogPosition>;

export const START_OF_LOG: LogPosition = { seq: 0, revision: "00000000" };

const COMMITS_KEPT = 10_000;

const MAX_REPEATED_CHARACTERS = 1_000;

/** Stands, in a result, for the calls of the commit before. */
const SAME_CALLS = ["="];

const firstKey = sql`${progress.number} * ${KEYS_PER_SOURCE}`;

function selectEnds(db: Database) {
  return db
    .select({ number: progress.number, seq: progress.lastCommit, revision: commits.revision })
    .from(progress)
    .leftJoin(commits, eq(commits.key, sql`${firstKey} + ${progress.lastCommit}`));
}

function toCursor(ends: Awaited<ReturnType<typeof selectEnds>>): LogCursor {
  return Object.fromEntries(
    ends.map(({ number, seq, revision }) => [number, revision ? { seq, revision } : START_OF_LOG]),
  );
}

/** The newest commit of every stored source. */
export async function endOfLog(db: Database): Promise<LogCursor> {
  return toCursor(await selectEnds(db));
}

/**
 * Each source's position. A cursor from the first release, when all sources shared one log, has other keys, and gives
 * none.
 */
const positionsOf = (cursor: LogCursor | null) =>
  Object.entries(cursor ?? {}).flatMap(([key, at]) => (/^\d+$/.test(key) ? { source: Number(key), at } : []));

function selectFrom(db: Database, source: number, { seq }: LogPosition, limit: number) {
  const { key, revision, ranges, calls } = commits;
  const base = source * KEYS_PER_SOURCE;
  // While many series are filled in, each commit lists the same calls, and the lists together would not fit a result.
  const text = sql`CAST(${calls} AS text)`;
  const before = sql`(SELECT CAST(b.calls AS text) FROM ${commits} b WHERE b.key = ${commits}.key - 1)`;
  const repeats = sql`${key} > ${base + seq} AND length(${text}) > ${MAX_REPEATED_CHARACTERS} AND ${text} = ${before}`;
  const unlessRepeated = sql`CASE WHEN ${repeats} THEN ${JSON.stringify(SAME_CALLS)} ELSE ${calls} END`.mapWith(calls);
  return db
    .select({ seq: sql<number>`${key} - ${base}`.as("seq"), revision, ranges, calls: unlessRepeated.as("calls") })
    .from(commits)
    .where(and(gte(key, base + seq), lt(key, base + KEYS_PER_SOURCE)))
    .orderBy(key)
    .limit(limit + 1);
}

/** Commits that repeat a list of calls share one array. */
function withRepeatedCalls(found: LoggedCommit[]): LoggedCommit[] {
  for (const [index, commit] of found.entries()) {
    if (commit.calls?.[0] === SAME_CALLS[0]) commit.calls = found[index - 1]?.calls ?? null;
  }
  return found;
}

function holds([first]: readonly LoggedCommit[], { seq, revision }: LogPosition): boolean {
  if (first?.seq === seq) return first.revision.startsWith(revision);
  return seq === 0 && (first?.seq ?? 1) === 1;
}

/**
 * The commit at `position` and those after it, oldest first. Null means that the log no longer holds that commit,
 * because it was trimmed or the database was restored, so that the follower has to start over from the tables.
 */
export async function commitsFrom(db: Database, source: number, position: LogPosition, limit: number) {
  const found: LoggedCommit[] = withRepeatedCalls(await selectFrom(db, source, position, limit));
  return holds(found, position) ? found : null;
}

/**
 * What each source has committed after the cursor, by its number, and the cursor that follows all of it. A source is
 * left out if that is unknown, so that any of its data may have changed: the cursor or the log lacks its place, or it
 * has more than `limit` commits.
 */
export async function readLog(db: Database, cursor: LogCursor | null, limit: number) {
  const known = positionsOf(cursor);
  const [ends, ...logs] = await db.batch([
    selectEnds(db),
    ...known.map(({ source, at }) => selectFrom(db, source, at, limit + 1)),
  ]);
  const bySource = new Map<number, LoggedCommit[]>();
  for (const [index, { source, at }] of known.entries()) {
    const found = withRepeatedCalls(logs[index] ?? []);
    const later = found.filter(({ seq }) => seq > at.seq);
    if (holds(found, at) && later.length <= limit) bySource.set(source, later);
  }
  return { commits: bySource, cursor: toCursor(ends) };
}

/** False if the database has lost a commit that the cursor names, as by a restore. */
export async function logHolds(db: Database, cursor: LogCursor): Promise<boolean> {
  const known = positionsOf(cursor);
  const logs = await readAll(
    db,
    known.map(({ source, at }) => selectFrom(db, source, at, 0)),
  );
  return known.every(({ at }, index) => holds(logs[index] ?? [], at));
}

export function trimLog(): Write {
  const oldestKept = sql`${firstKey} + ${progress.lastCommit} - ${COMMITS_KEPT}`;
  const old = sql`(SELECT c.key FROM ${progress} CROSS JOIN ${commits} c WHERE c.key >= ${firstKey} AND c.key < ${oldestKept})`;
  return remove(commits, inArray(commits.key, old));
}

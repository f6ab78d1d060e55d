import { and, eq, gte, or } from "drizzle-orm";
import { between, intersect } from "../../core/ranges.ts";
import { isoTime, NEVER } from "../../core/time.ts";
import type { Feed, FeedEvent } from "../../runtime/source.ts";
import { endOfLog, type LoggedCommit } from "../../store/commit-log.ts";
import type { Database } from "../../store/database.ts";
import { commits } from "../../store/schema.ts";
import { describeRanges } from "../coverage.ts";
import { oldestFirst, pointsWithin } from "./grid.ts";
import { type Point, PointTable } from "./point-table.ts";
import { rawOf } from "./reading.ts";
import type { GridSource, Series } from "./series.ts";
import { type GridState, isActive, spanOf } from "./state.ts";

// A cursor names a commit that has been sent whole, or with a third part the last point sent of it. The revision
// tells it from the commit that a restored database gives the same number.
const CURSOR = /^(\d{1,15})\.(\w{8})(?:\.(\d{1,10}))?$/;
const BEFORE_ANY_COMMIT = "0.00000000";

const VALUES_PER_PAGE = 10_000;

const cursorOf = ({ seq, revision }: Pick<LoggedCommit, "seq" | "revision">) => `${seq}.${revision.slice(0, 8)}`;

/** The source's commits that are still to send, in whole or in part. Null if the log lacks the cursor's own. */
async function commitsFrom(db: Database, source: string, cursor: string, limit: number) {
  const [, number, revision, ts] = CURSOR.exec(cursor) ?? [];
  if (!number) return null;
  const seq = Math.max(1, Number(number));
  const found = await db
    .select()
    .from(commits)
    .where(and(gte(commits.seq, seq), or(eq(commits.seq, seq), eq(commits.source, source))))
    .orderBy(commits.seq)
    .limit(limit + 1);

  const [first] = found;
  const atStart = cursor === BEFORE_ANY_COMMIT;
  if (atStart ? first && first.seq !== 1 : !first || cursorOf(first) !== `${number}.${revision}`) return null;
  return found
    .slice(atStart || ts ? 0 : 1)
    .filter((commit) => commit.source === source)
    .map((commit) => ({ commit, from: commit === first && ts ? Number(ts) + 1 : 0 }));
}

function describeValues(point: Point, series: readonly Series[], state: GridState | null) {
  const { ts, block, blockTime, readings } = point;
  const read = series.filter((one) => one.key in readings && isActive(one, spanOf(state, one), block));
  const values = Object.fromEntries(read.map(({ id, key }) => [id, rawOf(readings[key])]));
  return { ts: isoTime(ts), block, blockTime: isoTime(blockTime), values };
}

/** A grid's commits, each as its points and then a summary. Points are sent as they are stored now. */
export function gridFeed(source: GridSource): Feed<GridState> {
  const { interval } = source;
  return {
    topics: ["points", "changes"],
    async end({ db }) {
      const last = await endOfLog(db);
      return last ? cursorOf(last) : BEFORE_ANY_COMMIT;
    },
    async after({ db, number, state }, cursor, limit, topics) {
      const pending = await commitsFrom(db, source.id, cursor, limit);
      if (!pending) return null;

      const withPoints = topics?.includes("points") ?? true;
      let room = Math.min(limit, Math.ceil(VALUES_PER_PAGE / source.series.length));
      const parts: { commit: LoggedCommit; times: number[]; whole: boolean }[] = [];
      for (const { commit, from } of pending) {
        const rest = pointsWithin(intersect(withPoints ? commit.ranges : [], between(from, NEVER)), interval);
        const times = oldestFirst(rest, interval)
          .take(room + 1)
          .toArray();
        parts.push({ commit, times: times.slice(0, room), whole: times.length <= room });
        room -= times.length;
        if (room <= 0) break;
      }

      const wanted = [...new Set(parts.flatMap(({ times }) => times))];
      const rows = wanted.length > 0 ? await new PointTable(db, number, interval).at(wanted) : [];
      const points = new Map(rows.map((point) => [point.ts, point]));
      return parts.flatMap(({ commit, times, whole }): FeedEvent[] => {
        const events = times
          .flatMap((ts) => points.get(ts) ?? [])
          .map((point) => ({
            cursor: `${cursorOf(commit)}.${point.ts}`,
            topic: "points",
            data: describeValues(point, source.series, state),
          }));
        if (!whole && events.length > 0) return events;
        const { calls, ranges } = commit;
        const series = calls && source.series.filter(({ key }) => calls.includes(key)).map(({ id }) => id);
        const data = { ranges: describeRanges(source, pointsWithin(ranges, interval)), series };
        return [...events, { cursor: cursorOf(commit), topic: "changes", data }];
      });
    },
  };
}

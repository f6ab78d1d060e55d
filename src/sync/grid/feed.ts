import { between, intersect } from "../../core/ranges.ts";
import { isoTime, NEVER } from "../../core/time.ts";
import type { Feed, FeedEvent } from "../../runtime/source.ts";
import { commitsFrom, endOfLog, type LoggedCommit, type LogPosition, START_OF_LOG } from "../../store/commit-log.ts";
import type { Database } from "../../store/database.ts";
import { describeRanges } from "../coverage.ts";
import { oldestFirst, pointsWithin } from "./grid.ts";
import { type Point, PointTable } from "./point-table.ts";
import { rawOf } from "./reading.ts";
import type { GridSource, Series } from "./series.ts";
import { type GridState, isActive, spanOf } from "./state.ts";

// A cursor names a commit that has been sent whole, or with a third part the last point sent of it. The revision
// tells it from the commit that a restored database gives the same number.
const CURSOR = /^(\d{1,15})\.(\w{8})(?:\.(\d{1,10}))?$/;

const VALUES_PER_PAGE = 10_000;

const cursorOf = ({ seq, revision }: LogPosition) => `${seq}.${revision.slice(0, 8)}`;

/** The source's commits that are still to send, in whole or in part. Null if the log lacks the cursor's own. */
async function commitsToSend(db: Database, source: number, cursor: string, limit: number) {
  const [, number, revision, ts] = CURSOR.exec(cursor) ?? [];
  if (!revision) return null;
  const seq = Number(number);
  const found = await commitsFrom(db, source, { seq, revision }, limit);
  return found
    ?.filter((commit) => commit.seq > seq || ts)
    .map((commit) => ({ commit, from: commit.seq === seq ? Number(ts) + 1 : 0 }));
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
    async end({ db, number }) {
      return cursorOf((await endOfLog(db))[number] ?? START_OF_LOG);
    },
    async after({ db, number, state }, cursor, limit, topics) {
      const pending = await commitsToSend(db, number, cursor, limit);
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

// Sums of events and derived series on /v1/stream. Their points are sent as they are stored now.
import { uniq } from "es-toolkit";
import { between, contains, intersect, type Ranges } from "../../core/ranges.ts";
import { isoTime, NEVER } from "../../core/time.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { FeedEvent, Source } from "../../runtime/source.ts";
import type { SourceView } from "../../runtime/source-view.ts";
import { commitsFrom, endOfLog, type LoggedCommit, type LogPosition, START_OF_LOG } from "../../store/commit-log.ts";
import { oldestFirst, pointsWithin, rangesOf } from "../grid/grid.ts";
import type { AnySeries } from "./model.ts";
import { SeriesReader } from "./reader.ts";
import { valueText } from "./values.ts";

export const SERIES_TOPIC = "series";

/** The `data` of an event of that topic: the series that have a new or changed point at the instant. */
export interface SeriesEvent {
  ts: string;
  /** In whole units. */
  values: Record<string, string | null>;
}

/** A cursor has a place in the log of each, and may have 200 characters. */
const MAX_SOURCES_FOLLOWED = 12;

const VALUES_PER_PAGE = 10_000;

/** The commit that was sent whole, and then the last instant sent of the next one, if that is under way. */
const PLACE = /^(\d{1,10})\.(\w{4})(?:\.(\d{1,10}))?$/;

interface Place extends LogPosition {
  sentUntil?: number;
}

const writeCursor = (places: readonly Place[]): string =>
  places.map(({ seq, revision, sentUntil }) => [seq, revision.slice(0, 4), sentUntil ?? []].flat().join(".")).join();

function readCursor(cursor: string): Place[] {
  return cursor.split(",").flatMap((text) => {
    const [, seq, revision, ts] = PLACE.exec(text) ?? [];
    return revision ? { seq: Number(seq), revision, sentUntil: ts ? Number(ts) : undefined } : [];
  });
}

/** A derived point appears with the last of its inputs, so a commit of any of their sources may bring it. */
export const sourcesToFollow = (own: Source, series: readonly AnySeries[]): Source[] =>
  uniq([own, ...series.flatMap(({ sources }) => sources)]).slice(0, MAX_SOURCES_FOLLOWED);

/** The changes to some series, up to one reading of the sources' progress. */
export class SeriesFeed {
  readonly #runtime: Runtime;
  readonly #series: readonly AnySeries[];
  readonly #reader: SeriesReader;
  readonly #followed: { number: number; lastCommit: number }[];
  /** No commit in any source. */
  readonly #unchanged: [number, []][];

  constructor(
    runtime: Runtime,
    views: readonly SourceView[],
    series: readonly AnySeries[],
    followed: readonly Source[],
  ) {
    this.#runtime = runtime;
    this.#series = series;
    this.#reader = new SeriesReader(runtime, views);
    this.#unchanged = views.map(({ progress }) => [progress?.number ?? 0, []]);
    this.#followed = followed.map(({ id }) => {
      return views.find(({ source }) => source.id === id)?.progress ?? { number: 0, lastCommit: 0 };
    });
  }

  async end(): Promise<string> {
    const ends = await endOfLog(this.#runtime.db);
    return writeCursor(this.#followed.map(({ number }) => ends[number] ?? START_OF_LOG));
  }

  /** As `Feed.after`. Each commit ends with an event of no topic, which only moves the cursor. */
  async after(cursor: string, limit: number, isWanted: boolean): Promise<FeedEvent[] | null> {
    const places = readCursor(cursor);
    const pending = places.length === this.#followed.length && (await this.#commitsAfter(places, limit));
    if (!pending) return null;

    let room = Math.min(limit, Math.ceil(VALUES_PER_PAGE / this.#series.length));
    const steps: { cursor: string; ts?: number; changed?: Ranges[] }[] = [];
    for (const { index, commit } of pending) {
      const place = places[index] as Place;
      const changed = isWanted ? this.#changedBy(index, commit, (place.sentUntil ?? -1) + 1) : [];
      const instants = changed.flatMap((times, at) => [
        ...oldestFirst(times, this.#series[at]?.interval ?? 1).take(room + 1),
      ]);
      const inOrder = uniq(instants).sort((a, b) => a - b);
      for (const ts of inOrder.slice(0, room)) {
        steps.push({ ts, changed, cursor: writeCursor(places.with(index, { ...place, sentUntil: ts })) });
      }
      room -= inOrder.length;
      if (room < 0) break;
      places[index] = commit;
      steps.push({ cursor: writeCursor(places) });
      if (room === 0) break;
    }

    const columns = await this.#reader.read(
      this.#series,
      rangesOf(
        steps.flatMap(({ ts }) => ts ?? []),
        1,
      ),
    );
    const readings = columns.map((samples) => new Map(samples.map(({ ts, reading }) => [ts, reading])));
    return steps.map(({ cursor, ts, changed }) => {
      if (ts === undefined) return { cursor, topic: "", data: null };
      const values = this.#series.flatMap((one, at) => {
        const reading = contains(changed?.[at] ?? [], ts) ? readings[at]?.get(ts) : undefined;
        return reading === undefined ? [] : [[one.id, valueText(reading, one)]];
      });
      const data: SeriesEvent = { ts: isoTime(ts), values: Object.fromEntries(values) };
      return { cursor, topic: SERIES_TOPIC, data };
    });
  }

  /** Null if a log lacks its place. A commit that is under way comes first, so that a cursor has only one such. */
  async #commitsAfter(places: readonly Place[], limit: number) {
    const logs = await Promise.all(
      this.#followed.map(async ({ number, lastCommit }, index) => {
        const place = places[index] as Place;
        const found = await commitsFrom(this.#runtime.db, number, place, limit);
        // The reader knows nothing of what was committed after the progress was read.
        const known = found?.filter(({ seq }) => seq > place.seq && seq <= lastCommit);
        return known?.map((commit) => ({ index, commit }));
      }),
    );
    if (!logs.every((log) => log !== undefined)) return null;
    const underWay = places.findIndex(({ sentUntil }) => sentUntil !== undefined);
    return [...logs.splice(Math.max(0, underWay), 1), ...logs].flat();
  }

  /** For each series, the stored points from `from` on that the commit has changed. */
  #changedBy(index: number, commit: LoggedCommit, from: number): Ranges[] {
    const number = this.#followed[index]?.number ?? 0;
    const changes = this.#reader.changes(new Map<number, LoggedCommit[]>([...this.#unchanged, [number, [commit]]]));
    return this.#series.map((one) => {
      const rest = pointsWithin(between(from, NEVER), one.interval);
      return intersect(intersect(changes(one), rest), this.#reader.coverage(one).stored);
    });
  }
}

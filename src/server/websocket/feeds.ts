import { ConfigError } from "../../core/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Feed, FeedEvent, Source } from "../../runtime/source.ts";
import type { SourceView } from "../../runtime/source-view.ts";
import { gridFeed } from "../../sync/grid/feed.ts";
import { isGrid } from "../../sync/grid/series.ts";
import { type ConfigWithSeries, seriesCatalogue } from "../../sync/series/catalogue.ts";
import { SERIES_TOPIC, SeriesFeed, sourcesToFollow } from "../../sync/series/feed.ts";
import { type AnySeries, isShownWith } from "../../sync/series/model.ts";

/** A `Feed` at one reading of the sources' progress. */
export interface OpenFeed {
  end(): Promise<string>;
  after(cursor: string, limit: number, topics: readonly string[]): Promise<FeedEvent[] | null>;
}

/** What a subscription to one source gets. */
export interface SourceFeed {
  source: Source;
  topics: readonly string[];
  /** The sources whose commits may bring it events: its own, and the others of its derived series. */
  followed: readonly Source[];
  open(runtime: Runtime, views: readonly SourceView[]): OpenFeed;
}

/** By source id. */
export type Feeds = ReadonlyMap<string, SourceFeed>;

/** One cursor for two feeds. The source's own events come first. */
function joinFeeds(own: OpenFeed, series: SeriesFeed): OpenFeed {
  return {
    end: async () => (await Promise.all([own.end(), series.end()])).join("~"),
    async after(cursor, limit, topics) {
      // A cursor from before the source had such series has no second part.
      const [first = "", second = await series.end()] = cursor.split("~");
      const events = await own.after(first, limit, topics);
      if (!events) return null;
      const last = events.at(-1)?.cursor ?? first;
      const more = await series.after(second, limit, topics.includes(SERIES_TOPIC));
      if (!more) return null;
      return [
        ...events.map((event) => ({ ...event, cursor: `${event.cursor}~${second}` })),
        ...more.map((event) => ({ ...event, cursor: `${last}~${event.cursor}` })),
      ];
    },
  };
}

function sourceFeed(source: Source, feed: Feed, series: readonly AnySeries[]): SourceFeed {
  const hasSeries = series.length > 0;
  if (hasSeries && feed.topics.includes(SERIES_TOPIC)) {
    throw new ConfigError(`${source.id} has series, so /v1/stream needs the name of its table "series": rename that.`);
  }
  const followed = sourcesToFollow(source, series);
  return {
    source,
    topics: hasSeries ? [...feed.topics, SERIES_TOPIC] : feed.topics,
    followed,
    open(runtime, views) {
      const { state = null, progress } = views.find((view) => view.source === source) ?? {};
      const stored = { db: runtime.db, bucket: runtime.env.FILES, state, number: progress?.number ?? 0 };
      const own: OpenFeed = { end: () => feed.end(stored), after: (...rest) => feed.after(stored, ...rest) };
      return hasSeries ? joinFeeds(own, new SeriesFeed(runtime, views, series, followed)) : own;
    },
  };
}

export function feedsOf(config: ConfigWithSeries): Feeds {
  // Sampled series are in their grid's own feed.
  const series = [...seriesCatalogue(config).values()].filter(({ kind }) => kind !== "sampled");
  return new Map(
    config.sources.flatMap((source) => {
      const feed = source.feed ?? (isGrid(source) ? gridFeed(source) : undefined);
      const shown = series.filter((one) => isShownWith(one, source));
      return feed ? [[source.id, sourceFeed(source, feed, shown)] as const] : [];
    }),
  );
}

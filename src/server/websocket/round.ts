import { clamp, shuffle } from "es-toolkit";
import { stepBudget } from "../../runtime/budget.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { SERIES_TOPIC } from "../../sync/series/feed.ts";
import { Delivery, sendUnavailable } from "./delivery.ts";
import type { Feeds } from "./feeds.ts";
import type { RecentPages } from "./page.ts";
import type { Subscriber } from "./subscriber.ts";

/** One page of new events, an empty one that shows that there are no more, and two for readers who are behind. */
const PAGES_PER_SOURCE = 4;
const QUERIES_PER_PAGE = 3;
/** Each holds a page in memory. */
const MAX_SOURCES_AT_ONCE = 8;

/** Sends what one invocation can afford of the pending events. Says whether another round is needed at once. */
export async function deliver(
  runtime: Runtime,
  feeds: Feeds,
  subscribers: readonly Subscriber[],
  recent: RecentPages,
): Promise<boolean> {
  // The readers are listed before the progress is read, so that no reader's cursor is ahead of that progress.
  const readers = subscribers.flatMap((subscriber) =>
    subscriber.subscriptions.map((subscription) => ({ subscriber, subscription })),
  );
  const views = await runtime.views().catch((error: unknown) => sendUnavailable(runtime, readers, error));
  if (!views) return false;

  const bySource = Map.groupBy(readers, ({ subscription }) => subscription.source);
  const deliveries = [...feeds.values()].flatMap((feed) => {
    const own = bySource.get(feed.source.id);
    return own ? [new Delivery(runtime, feed, views, own, recent)] : [];
  });
  const unfinished = () => deliveries.filter(({ pending }) => pending.length > 0);

  // A page of series reads the log and the points of each source that it follows.
  const ofSeries = [...feeds.values()].map(({ topics, followed }) =>
    topics.includes(SERIES_TOPIC) ? 2 * followed.length : 0,
  );
  const queriesPerPage = QUERIES_PER_PAGE + Math.max(0, ...ofSeries);
  const pages = Math.floor(stepBudget(runtime.settings).queries / queriesPerPage);
  const affordable = Math.max(1, Math.floor(pages / PAGES_PER_SOURCE));
  const served = shuffle(unfinished()).slice(0, Math.min(affordable, MAX_SOURCES_AT_ONCE));
  await Promise.all(served.map((delivery) => delivery.run(clamp(pages, 1, PAGES_PER_SOURCE))));
  for (const delivery of deliveries) delivery.sendFreshness();
  return unfinished().length > 0;
}

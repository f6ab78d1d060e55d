import { shuffle } from "es-toolkit";
import { stepBudget } from "../../runtime/budget.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { Delivery, tellUnavailable } from "./delivery.ts";
import type { RecentPages } from "./page.ts";
import type { Subscriber } from "./subscriber.ts";

/** One with the news, an empty one that shows there is no more, and two for those who are behind. */
const PAGES_PER_SOURCE = 4;
const QUERIES_PER_PAGE = 3;
/** Each holds a page in memory. */
const MAX_SOURCES_AT_ONCE = 8;

/** Sends what one invocation can afford of all that is owed. Says whether to go round again at once. */
export async function deliver(
  runtime: Runtime,
  subscribers: readonly Subscriber[],
  recent: RecentPages,
): Promise<boolean> {
  // Listed before the progress is read, so that no cursor among them is newer than it.
  const readers = subscribers.flatMap((subscriber) =>
    subscriber.subscriptions.map((subscription) => ({ subscriber, subscription })),
  );
  const views = await runtime.views().catch((error: unknown) => tellUnavailable(runtime, readers, error));
  if (!views) return false;

  const bySource = Map.groupBy(readers, ({ subscription }) => subscription.source);
  const deliveries = views.flatMap((view) => {
    const own = bySource.get(view.source.id);
    return own ? [new Delivery(runtime, view, own, recent)] : [];
  });
  const unfinished = () => deliveries.filter(({ owed }) => owed.length > 0);

  const affordable = Math.floor(stepBudget(runtime.settings).queries / (PAGES_PER_SOURCE * QUERIES_PER_PAGE));
  const served = shuffle(unfinished()).slice(0, Math.min(affordable, MAX_SOURCES_AT_ONCE));
  await Promise.all(served.map((delivery) => delivery.run(PAGES_PER_SOURCE)));
  for (const delivery of deliveries) delivery.tellFreshness();
  return unfinished().length > 0;
}

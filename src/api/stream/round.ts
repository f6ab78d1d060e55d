import { memoize, shuffle, sortBy } from "es-toolkit";
import { budgetOf } from "../../engine/budget.ts";
import { freshnessAt } from "../../engine/freshness.ts";
import type { Runtime } from "../../engine/runtime.ts";
import type { Feed, FeedEvent } from "../../engine/source.ts";
import type { SourceView } from "../../engine/source-view.ts";
import { floorTo, nowSeconds } from "../../engine/time.ts";
import { feedOf } from "./audience.ts";
import type { Subscriber, Subscription } from "./subscriber.ts";

export const BEAT_SECONDS = 15;

const EVENTS_PER_PAGE = 500;
/** One page with the news, and an empty one that shows there is no more. */
const PAGES_PER_ROUND = 2;
const QUERIES_PER_GROUP = 3 * PAGES_PER_ROUND;
/** Each holds a page in memory. */
const MOST_GROUPS = 8;
const FRAME_SIZE = 32_000;

interface Reader {
  subscriber: Subscriber;
  subscription: Subscription;
}

/** False once it has been ended or replaced, which can happen during any read. */
const isCurrent = ({ subscriber, subscription }: Reader) => subscriber.subscriptions.includes(subscription);

const hasRoom = (reader: Reader) => isCurrent(reader) && reader.subscriber.stalledAt === null;

const revisionOf = (view: SourceView) => view.progress?.revision ?? "";

/** The wanted events as text, and the cursor that each frame brings a reader to. */
function framesOf(source: string, events: readonly FeedEvent[], topics: readonly string[]) {
  const groups: { texts: string[]; cursor: string }[] = [];
  let room = 0;
  for (const event of events.filter(({ topic }) => topics.includes(topic))) {
    const text = JSON.stringify(event);
    if (text.length > room) {
      groups.push({ texts: [], cursor: "" });
      room = FRAME_SIZE;
    }
    const group = groups.at(-1) as (typeof groups)[number];
    group.texts.push(text);
    group.cursor = event.cursor;
    room -= text.length + 1;
  }
  const head = `{"type":"events","source":${JSON.stringify(source)},"events":[`;
  return groups.map(({ texts, cursor }) => ({ text: `${head}${texts}]}`, cursor }));
}

function confirm({ subscriber, subscription }: Reader, cursor: string): void {
  if (subscription.stage !== "asked") return;
  Object.assign(subscription, { stage: "confirmed", cursor });
  subscriber.send({ type: "subscribed", source: subscription.source, topics: subscription.topics, cursor });
}

/** Readers at one cursor share each read, and those with the same topics each frame. */
async function serve({ db }: Runtime, view: SourceView, group: Reader[]): Promise<void> {
  const { id } = view.source;
  const feed = feedOf(view.source) as Feed;
  const stored = { db, state: view.state, number: view.progress?.number ?? 0 };
  const topics = [...new Set(group.flatMap(({ subscription }) => subscription.topics))];
  let cursor = group[0]?.subscription.cursor ?? (await feed.end(stored));

  for (let pages = 0, readers = group; pages < PAGES_PER_ROUND && readers.length > 0; pages++) {
    const events = await feed.after(stored, cursor, EVENTS_PER_PAGE, topics);
    readers = readers.filter(isCurrent);
    if (!events) {
      for (const { subscriber } of readers) {
        subscriber.unsubscribe(id);
        subscriber.sendError("cursor_unknown", "That position is not in this database. Subscribe without one.", id);
      }
      return;
    }

    for (const reader of readers) confirm(reader, cursor);
    const last = events.at(-1);
    if (!last) {
      for (const { subscription } of readers) subscription.caughtUpAt = revisionOf(view);
      return;
    }
    const framesFor = memoize((wanted: readonly string[]) => framesOf(id, events, wanted), { getCacheKey: String });
    for (const { subscriber, subscription } of readers) {
      const gotAll = framesFor(subscription.topics).every((frame) => {
        if (subscriber.stalledAt !== null) return false;
        subscriber.sendText(frame.text);
        subscription.cursor = frame.cursor;
        return true;
      });
      if (gotAll) subscription.cursor = last.cursor;
      else subscription.caughtUpAt = null;
    }
    cursor = last.cursor;
    readers = readers.filter((reader) => hasRoom(reader) && reader.subscription.cursor === cursor);
  }
}

const isBeatDue = ({ subscription }: Reader) => subscription.toldAt < floorTo(nowSeconds(), BEAT_SECONDS);

function tellFreshness(view: SourceView, readers: readonly Reader[]): void {
  const freshness = freshnessAt(view.mark(), view.moment.now);
  for (const reader of readers.filter(isCurrent)) {
    const { subscriber, subscription } = reader;
    const { source, cursor, stage } = subscription;
    const caughtUp = subscription.caughtUpAt === revisionOf(view);
    const arrived = caughtUp && stage === "confirmed";
    if (stage === "asked" || cursor === null || !(arrived || isBeatDue(reader))) continue;
    Object.assign(subscription, { toldAt: nowSeconds(), stage: arrived ? "live" : stage });
    subscriber.send({ type: "freshness", source, cursor, caughtUp, freshness });
  }
}

/** Stands in for the freshness frame, so that silence never passes for a quiet source. */
function tellUnavailable(runtime: Runtime, readers: readonly Reader[], error: unknown): void {
  runtime.log.warn("The stream could not be read", { error: runtime.describe(error) });
  for (const reader of readers.filter(isCurrent)) {
    const { subscriber, subscription } = reader;
    if (subscription.stage !== "asked" && !isBeatDue(reader)) continue;
    subscription.toldAt = nowSeconds();
    subscriber.sendError("unavailable", "The source cannot be read. /health gives the reason.", subscription.source);
  }
}

/** Sends what one invocation can afford of all that is owed. Says whether to go round again at once. */
export async function deliver(runtime: Runtime, subscribers: readonly Subscriber[]): Promise<boolean> {
  // Listed before the progress is read, so that no cursor among them is newer than it.
  const readers = subscribers.flatMap((subscriber) =>
    subscriber.subscriptions.map((subscription) => ({ subscriber, subscription })),
  );
  if (readers.length === 0) return false;
  const views = await runtime.views().catch((error: unknown) => tellUnavailable(runtime, readers, error));
  if (!views) return false;

  const sources = views.map((view) => ({
    view,
    own: readers.filter(({ subscription }) => subscription.source === view.source.id),
    failed: false,
  }));
  const owed = ({ view, own }: (typeof sources)[number]) =>
    own.filter((reader) => hasRoom(reader) && reader.subscription.caughtUpAt !== revisionOf(view));
  const groups = sources.flatMap((source) =>
    [...Map.groupBy(owed(source), ({ subscription }) => subscription.cursor).values()].map((group) => ({
      source,
      group,
    })),
  );

  // Those who keep up go first, and the rest by lot, so that no replay holds up anyone.
  const turn = ({ group }: { group: Reader[] }) =>
    group.some(({ subscription }) => subscription.caughtUpAt !== null) ? 0 : 1;
  const affordable = Math.min(MOST_GROUPS, Math.floor(budgetOf(runtime.settings).queries / QUERIES_PER_GROUP));
  await Promise.all(
    sortBy(shuffle(groups), [turn])
      .slice(0, affordable)
      .map(({ source, group }) =>
        serve(runtime, source.view, group).catch((error: unknown) => {
          source.failed = true;
          tellUnavailable(runtime, group, error);
        }),
      ),
  );
  for (const { view, own } of sources) if (own.length > 0) tellFreshness(view, own);
  return sources.some((source) => !source.failed && owed(source).length > 0);
}

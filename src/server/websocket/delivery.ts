import { sample, uniq } from "es-toolkit";
import { freshnessAt } from "../../core/freshness.ts";
import { floorTo, nowSeconds } from "../../core/time.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { SourceView } from "../../runtime/source-view.ts";
import type { OpenFeed, SourceFeed } from "./feeds.ts";
import { Page, type RecentPages } from "./page.ts";
import { HEARTBEAT_SECONDS } from "./protocol.ts";
import type { Subscriber, Subscription } from "./subscriber.ts";

const EVENTS_PER_PAGE = 500;

export interface Reader {
  subscriber: Subscriber;
  subscription: Subscription;
}

/** False once the subscription has been ended or replaced, which can happen during any read. */
const isCurrent = ({ subscriber, subscription }: Reader) => subscriber.subscriptions.includes(subscription);

const isHeartbeatDue = ({ freshnessSentAt }: Subscription) =>
  freshnessSentAt < floorTo(nowSeconds(), HEARTBEAT_SECONDS);

/** Stands in for the freshness frame, so that silence never passes for a quiet source. */
export function sendUnavailable(runtime: Runtime, readers: readonly Reader[], error: unknown): void {
  runtime.log.warn("The stream could not be read", { error: runtime.describe(error) });
  for (const { subscriber, subscription } of readers.filter(isCurrent)) {
    if (subscription.stage !== "asked" && !isHeartbeatDue(subscription)) continue;
    subscription.freshnessSentAt = nowSeconds();
    subscriber.sendError("unavailable", "The source cannot be read. /health gives the reason.", subscription.source);
  }
}

/** Brings one source's readers up to one reading of its progress. */
export class Delivery {
  readonly #runtime: Runtime;
  readonly #view: SourceView;
  readonly #feed: OpenFeed;
  readonly #readers: readonly Reader[];
  readonly #recent: RecentPages;
  readonly #revision: string;
  #failed = false;

  constructor(
    runtime: Runtime,
    feed: SourceFeed,
    views: readonly SourceView[],
    readers: readonly Reader[],
    recent: RecentPages,
  ) {
    this.#recent = recent;
    this.#runtime = runtime;
    this.#view = views.find(({ source }) => source === feed.source) as SourceView;
    this.#feed = feed.open(runtime, views);
    this.#readers = readers;
    const followed = views.filter(({ source }) => feed.followed.includes(source));
    // Shortened, since each subscription stores it and a hibernating socket can carry only 16 KB.
    this.#revision = followed.map(({ progress }) => progress?.revision.slice(0, 6) ?? "").join();
  }

  /** The readers that may lack events, and have room for them. */
  get pending(): Reader[] {
    if (this.#failed) return [];
    return this.#readers.filter(
      (reader) =>
        reader.subscription.caughtUpAt !== this.#revision && reader.subscriber.stalledAt === null && isCurrent(reader),
    );
  }

  /** Readers who keep up go first, and every other page is chosen at random, so that neither kind holds up the other. */
  async run(maxPages: number): Promise<void> {
    for (const page of this.#recent.of(this.#view.source.id)) {
      for (const reader of this.pending) {
        if (reader.subscription.stage !== "asked" && page.serves(reader.subscription)) send(reader, page);
      }
    }
    try {
      for (
        let pages = 0, pending = this.pending;
        pages < maxPages && pending.length > 0;
        pages++, pending = this.pending
      ) {
        const keepingUp = pages % 2 === 0 ? pending.filter(({ subscription }) => subscription.caughtUpAt !== null) : [];
        await this.#serve(sample(keepingUp.length > 0 ? keepingUp : pending).subscription.cursor, pending);
      }
    } catch (error) {
      sendUnavailable(this.#runtime, this.#readers, error);
      this.#failed = true;
    }
  }

  sendFreshness(): void {
    const freshness = freshnessAt(this.#view.mark(), this.#view.moment.now);
    for (const { subscriber, subscription } of this.#readers.filter(isCurrent)) {
      const { source, cursor, stage } = subscription;
      const caughtUp = subscription.caughtUpAt === this.#revision;
      const arrived = caughtUp && stage === "confirmed";
      if (stage === "asked" || cursor === null || !(arrived || isHeartbeatDue(subscription))) continue;
      Object.assign(subscription, { freshnessSentAt: nowSeconds(), stage: arrived ? "live" : stage });
      subscriber.send({ type: "freshness", source, cursor, caughtUp, freshness });
    }
  }

  /** Reads one page, from the cursor or else from the end. */
  async #serve(from: string | null, pending: readonly Reader[]): Promise<void> {
    const { source } = this.#view;
    const start = from ?? (await this.#feed.end());
    for (const { subscription } of pending) if (subscription.cursor === from) subscription.cursor = start;

    const topics = uniq(pending.flatMap(({ subscription }) => subscription.topics));
    const events = await this.#feed.after(start, EVENTS_PER_PAGE, topics);
    const page = new Page(source.id, topics, start, events ?? []);
    const served = pending.filter((reader) => page.serves(reader.subscription) && isCurrent(reader));
    for (const reader of served) {
      if (events) send(reader, page);
      else refuse(reader);
      if (events?.length === 0) reader.subscription.caughtUpAt = this.#revision;
    }
    if (served.some(({ subscription }) => subscription.cursor !== page.end)) this.#recent.keep(page);
  }
}

function send({ subscriber, subscription }: Reader, page: Page): void {
  const { source, topics } = subscription;
  let cursor = subscription.cursor as string;
  if (subscription.stage === "asked") {
    subscription.stage = "confirmed";
    subscriber.send({ type: "subscribed", source, topics, cursor });
  }
  while (cursor !== page.end && subscriber.stalledAt === null) {
    const frame = page.frameAfter(cursor, topics);
    if (frame.text) subscriber.sendText(frame.text);
    cursor = frame.cursor;
  }
  subscription.cursor = cursor;
  if (cursor !== page.end) subscription.caughtUpAt = null;
}

function refuse({ subscriber, subscription: { source } }: Reader): void {
  subscriber.unsubscribe(source);
  subscriber.sendError("cursor_unknown", "That position is not in this database. Subscribe without one.", source);
}

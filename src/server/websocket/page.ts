import type { FeedEvent } from "../../runtime/source.ts";
import type { Subscription } from "./subscriber.ts";

const FRAME_SIZE = 32_000;

export interface Frame {
  text: string;
  /** A reader's cursor once it has been sent this frame. */
  cursor: string;
}

/** One read of a feed. It serves every reader whose cursor lies in it, and is turned into text once for them all. */
export class Page {
  readonly end: string;
  readonly source: string;
  readonly readAtMs = Date.now();
  /** The topics that the feed was asked for. */
  readonly #topics: readonly string[];
  readonly #events: readonly FeedEvent[];
  /** By cursor, the index of the event that follows. */
  readonly #places: Map<string, number>;
  readonly #texts: string[] = [];
  readonly #frames = new Map<string, Frame>();

  constructor(source: string, topics: readonly string[], start: string, events: readonly FeedEvent[]) {
    this.end = events.at(-1)?.cursor ?? start;
    this.source = source;
    this.#topics = topics;
    this.#events = events;
    this.#places = new Map([start, ...events.map(({ cursor }) => cursor)].map((cursor, place) => [cursor, place]));
  }

  serves({ cursor, topics }: Subscription): boolean {
    return cursor !== null && this.#places.has(cursor) && topics.every((topic) => this.#topics.includes(topic));
  }

  /** The next frame after the cursor of a reader that it serves. Its text is empty if none of the rest is wanted. */
  frameAfter(cursor: string, topics: readonly string[]): Frame {
    const key = `${cursor} ${topics}`;
    const frame = this.#frames.get(key) ?? this.#build(this.#places.get(cursor) as number, topics);
    this.#frames.set(key, frame);
    return frame;
  }

  #build(from: number, topics: readonly string[]): Frame {
    const texts: string[] = [];
    let [cursor, size] = [this.end, 0];
    for (let place = from; place < this.#events.length; place++) {
      const event = this.#events[place] as FeedEvent;
      if (topics.includes(event.topic)) {
        this.#texts[place] ??= JSON.stringify(event);
        const text = this.#texts[place] as string;
        size += text.length + 1;
        if (size > FRAME_SIZE && texts.length > 0) break;
        texts.push(text);
      }
      cursor = event.cursor;
    }
    const text = `{"type":"events","source":${JSON.stringify(this.source)},"events":[${texts}]}`;
    return { text: texts.length > 0 ? text : "", cursor };
  }
}

const PAGES_KEPT = 6;
/** Long enough for an `ack` to come back, and too short to outlive a restore or a rebuild unnoticed. */
const KEPT_MS = 2_000;

/** Keeps the pages in which a reader's window filled up, so that sending the rest after its `ack` costs no read. */
export class RecentPages {
  #pages: Page[] = [];

  keep(page: Page): void {
    this.#pages = [...this.#pages, page].slice(-PAGES_KEPT);
  }

  of(source: string): Page[] {
    this.#pages = this.#pages.filter(({ readAtMs }) => Date.now() - readAtMs < KEPT_MS);
    return this.#pages.filter((page) => page.source === source);
  }
}

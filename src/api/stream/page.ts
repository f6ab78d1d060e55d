import type { FeedEvent } from "../../engine/source.ts";

const FRAME_SIZE = 32_000;

export interface Frame {
  text: string;
  /** Where it brings a reader. */
  cursor: string;
}

/** One read of a feed. It serves every reader whose cursor lies in it, and is turned into text once for them all. */
export class Page {
  readonly end: string;
  readonly #source: string;
  readonly #events: readonly FeedEvent[];
  /** By cursor, the index of the event that follows. */
  readonly #places: Map<string, number>;
  readonly #texts: string[] = [];
  readonly #frames = new Map<string, Frame>();

  constructor(source: string, start: string, events: readonly FeedEvent[]) {
    this.end = events.at(-1)?.cursor ?? start;
    this.#source = source;
    this.#events = events;
    this.#places = new Map([start, ...events.map(({ cursor }) => cursor)].map((cursor, place) => [cursor, place]));
  }

  holds(cursor: string | null): boolean {
    return cursor !== null && this.#places.has(cursor);
  }

  /** The next frame after a cursor that the page holds. Its text is empty if none of the rest is wanted. */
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
    const text = `{"type":"events","source":${JSON.stringify(this.#source)},"events":[${texts}]}`;
    return { text: texts.length > 0 ? text : "", cursor };
  }
}

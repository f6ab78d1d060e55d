import type { Runtime } from "./runtime.ts";
import type { Source } from "./source.ts";

/** Each has a WebSocket hub of its own: private data never enters the open one, whose clients cannot fill the other. */
const AUDIENCES = ["anonymous", "trusted"] as const;

export type Audience = (typeof AUDIENCES)[number];

export const mayRead = (audience: Audience, source: Source): boolean => audience === "trusted" || !source.private;

/** Tells the WebSocket hubs of a source's commits, for as long as they have subscribers to it. */
export class Announcer {
  readonly #runtime: Runtime;
  #withoutSubscribers = new Set<Audience>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** A hub has a new subscriber. */
  reset(): void {
    // Replaced and not cleared: an earlier "no subscribers" may still be on its way, and must land in the old set.
    this.#withoutSubscribers = new Set();
  }

  async announce(source: Source): Promise<void> {
    const skipped = this.#withoutSubscribers;
    const audiences = AUDIENCES.filter((audience) => mayRead(audience, source) && !skipped.has(audience));
    await Promise.all(
      audiences.map(async (audience) => {
        if (!(await this.#runtime.hub(audience).committed(source.id))) skipped.add(audience);
      }),
    );
  }
}

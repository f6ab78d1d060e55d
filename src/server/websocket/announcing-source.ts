import type { Runtime } from "../../runtime/runtime.ts";
import type { Source } from "../../runtime/source.ts";
import { SourceObjectBase } from "../../runtime/source-object.ts";
import { AUDIENCES, type Audience, hubOf, mayRead } from "./audience.ts";

/** A source's object that tells the hubs of its commits, for as long as they have anyone to tell. */
export class AnnouncingSource extends SourceObjectBase {
  /** Hubs without a subscriber to this source. They call `announceAgain` when one comes. */
  #uninterested = new Set<Audience>();

  constructor(ctx: DurableObjectState, runtime: Runtime) {
    super(ctx, runtime, (_, source) => this.#announce(runtime, source));
  }

  announceAgain(): void {
    // A new set, so that a "nobody" that is still on its way lands in the old one.
    this.#uninterested = new Set();
  }

  async #announce({ env }: Runtime, source: Source): Promise<void> {
    const uninterested = this.#uninterested;
    const audiences = AUDIENCES.filter((audience) => mayRead(audience, source) && !uninterested.has(audience));
    await Promise.all(
      audiences.map(async (audience) => {
        if (!(await hubOf(env, audience).committed(source.id))) uninterested.add(audience);
      }),
    );
  }
}

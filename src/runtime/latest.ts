// A source's values at its upstream's head, for `/v1/snapshots/{source}?at=latest`. Nothing of them is stored.
import { BudgetSpentError } from "../core/errors.ts";
import type { HeadHost, HeadPoint, Source } from "./source.ts";

/** `atMs` is when the read ended. A `problem` is safe to show. */
export type Latest = { atMs: number } & ({ point: HeadPoint } | { problem: string });

type LatestHost = HeadHost & { describe(error: unknown): string };

const REUSE_MS = 3_000;

const OVER_BUDGET = "No answer came in time, or the series need more requests than the plan allows at once.";

export const isRecent = (latest: Latest | undefined): latest is Latest =>
  latest !== undefined && Math.abs(Date.now() - latest.atMs) < REUSE_MS;

/** Lives in the source's object, of which there is one. All who ask share a read, and its failure too. */
export class LatestReader {
  readonly #host: LatestHost;
  #readHead: (() => Promise<HeadPoint>) | undefined;
  #underway: Promise<Latest> | undefined;
  #last: Latest | undefined;

  constructor(host: LatestHost) {
    this.#host = host;
  }

  async get(source: Source): Promise<Latest> {
    if (isRecent(this.#last)) return this.#last;
    this.#underway ??= this.#read(source).then((latest) => {
      this.#last = latest;
      this.#underway = undefined;
      return latest;
    });
    return this.#underway;
  }

  async #read(source: Source): Promise<Latest> {
    try {
      this.#readHead ??= source.openHead?.(this.#host);
      if (!this.#readHead) throw new Error("This kind of source cannot read its head.");
      return { point: await this.#readHead(), atMs: Date.now() };
    } catch (error) {
      return {
        problem: error instanceof BudgetSpentError ? OVER_BUDGET : this.#host.describe(error),
        atMs: Date.now(),
      };
    }
  }
}

import { attempt, withTimeout } from "es-toolkit";
import { z } from "zod";
import { parseVariables, textVariables, wholeNumber } from "../../core/settings.ts";
import { DAY, floorTo, nowSeconds } from "../../core/time.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { ReadMeter } from "./read-meter.ts";
import { addSpending, NOTHING_SPENT, rowsLeft, type Spending } from "./spending.ts";

/** D1's Free plan fails every query after 5 million rows read in a day, and indexing needs the rest of them. */
const FREE_ROWS_PER_DAY = 2_000_000;

/** A day's allowance is reported to the meter in this many parts, since each report costs a request and a write. */
const REPORTS_PER_DAY = 10_000;

/** A little more than the largest page reads. */
const MAX_ROWS_PER_REQUEST = 30_000;
/** A request that its client abandons never reports its end, so after this long it no longer counts as under way. */
const MAX_REQUEST_MS = 10_000;

/** Short, since /health waits for the meter too. */
const METER_TIMEOUT_MS = 1_500;

export const ALLOWANCE_SPENT = "This address has used its share of today's allowance for readers without a token.";

const variables = z.object({ ANONYMOUS_ROWS_PER_DAY: wholeNumber(0, 1e12).optional() });

const today = (): number => floorTo(nowSeconds(), DAY);

/** One isolate's view of the database rows that each reader without a token may still have read today. */
export class Allowance {
  /** Whether the operator has set `ANONYMOUS_ROWS_PER_DAY`. */
  readonly isSet: boolean;
  /** False where there is no quota to keep. The meter is then never called. */
  readonly applies: boolean;
  readonly #runtime: Runtime;
  #rowsPerDay: number | undefined;
  /** What all isolates had spent when the meter last answered, plus what this one has spent since. */
  #spent = NOTHING_SPENT;
  #unreported = NOTHING_SPENT;
  /** The day for which the meter has been asked. */
  #knownDay = 0;
  readonly #underWay = new Set<{ client: string; sinceMs: number }>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.isSet = "ANONYMOUS_ROWS_PER_DAY" in textVariables(runtime.env);
    // A bad setting is ignored here: the routes that read the database report it.
    const [, plan] = attempt(() => runtime.settings.CLOUDFLARE_PLAN);
    this.applies = this.isSet || plan === "free";
  }

  charge(client: string, rows: number): void {
    if (rows === 0) return;
    const more: Spending = { day: today(), rows, clients: new Map([[client, rows]]) };
    this.#spent = addSpending(this.#spent, more);
    this.#unreported = addSpending(this.#unreported, more);
  }

  /** Throws a `ConfigError` if the variable is wrong. */
  async rowsLeft(client: string): Promise<number> {
    this.#rowsPerDay ??= parseVariables(variables, this.#runtime.env).ANONYMOUS_ROWS_PER_DAY ?? FREE_ROWS_PER_DAY;
    if (this.#knownDay !== today()) await this.#tellMeter();
    return rowsLeft(this.#spent, this.#rowsPerDay, client);
  }

  /**
   * Holds a client's request back while its others are under way, unless what is left would cover them all, so that a
   * burst cannot overdraw its share. Gives what to call at the request's end, or null if nothing is left.
   */
  async admit(client: string): Promise<(() => void) | null> {
    for (let left = await this.rowsLeft(client); left > 0; left = await this.rowsLeft(client)) {
      for (const old of this.#underWay) if (Date.now() - old.sinceMs > MAX_REQUEST_MS) this.#underWay.delete(old);
      const isOnlyRequest = !this.#underWay.values().some((other) => other.client === client);
      if (isOnlyRequest || this.#underWay.size * MAX_ROWS_PER_REQUEST < left) {
        const request = { client, sinceMs: Date.now() };
        this.#underWay.add(request);
        return () => this.#underWay.delete(request);
      }
      // Polled, since a request that awaited a promise of an abandoned one would wait for ever.
      await scheduler.wait(10);
    }
    return null;
  }

  async report(): Promise<void> {
    if (this.#unreported.rows > (this.#rowsPerDay ?? FREE_ROWS_PER_DAY) / REPORTS_PER_DAY) await this.#tellMeter();
  }

  /** If the meter does not answer, this isolate goes on by its own count. */
  async #tellMeter(): Promise<void> {
    const runtime = this.#runtime;
    const newDay = { ...NOTHING_SPENT, day: today() };
    const report = addSpending(this.#unreported, newDay);
    this.#unreported = NOTHING_SPENT;
    this.#spent = addSpending(this.#spent, newDay);
    try {
      const meter = (runtime.env.METER as DurableObjectNamespace<ReadMeter>).getByName("anonymous");
      const total = await withTimeout(async () => meter.add(report), METER_TIMEOUT_MS);
      const spent = addSpending(total as Spending, this.#unreported);
      // The answer to an earlier report can arrive after that to a later one.
      if (spent.rows >= this.#spent.rows) this.#spent = spent;
    } catch (error) {
      runtime.log.warn("The read meter does not answer", { error: runtime.describe(error) });
    }
    this.#knownDay = newDay.day;
  }
}

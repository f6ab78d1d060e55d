import { withTimeout } from "es-toolkit";
import { z } from "zod";
import { parseVariables, wholeNumber } from "../../core/settings.ts";
import { DAY, floorTo, nowSeconds } from "../../core/time.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { ReadMeter } from "./read-meter.ts";

/** Two fifths of the Free plan's 5 million, past which D1 fails every query; half of what the Paid plan includes. */
const ROWS_PER_DAY = { free: 2_000_000, paid: 400_000_000 };

/** The meter is told in this many parts, since each is a request to it and a write. */
const REPORTS_PER_DAY = 10_000;

/** A little more than the largest page reads. */
const MAX_ROWS_PER_REQUEST = 30_000;
/** A request that its client abandons never says that it has ended. */
const MAX_REQUEST_MS = 10_000;

/** /health waits for the meter too. */
const PATIENCE_MS = 1_500;

const variables = z.object({ ANONYMOUS_ROWS_PER_DAY: wholeNumber(0, 1e12).optional() });

/** One isolate's view of the D1 rows that readers without a token may still read today. */
export class Allowance {
  #rowsPerDay: number | undefined;
  #day = 0;
  /** By all isolates, as the meter last said. */
  #spent = 0;
  #unreported = 0;
  readonly #underWay = new Set<{ sinceMs: number }>();

  charge(rows: number): void {
    this.#unreported += rows;
  }

  async rowsLeft(runtime: Runtime): Promise<number> {
    const allowed = this.#allowed(runtime);
    if (this.#day !== floorTo(nowSeconds(), DAY)) await this.#tellMeter(runtime);
    return allowed - this.#spent - this.#unreported;
  }

  /**
   * Waits until what is left would cover this request and those under way, so that a burst cannot overdraw it.
   * Gives what to call at the request's end, or null if nothing is left.
   */
  async admit(runtime: Runtime): Promise<(() => void) | null> {
    for (let left = await this.rowsLeft(runtime); left > 0; left = await this.rowsLeft(runtime)) {
      for (const old of this.#underWay) if (Date.now() - old.sinceMs > MAX_REQUEST_MS) this.#underWay.delete(old);
      if (this.#underWay.size * MAX_ROWS_PER_REQUEST < left) {
        const request = { sinceMs: Date.now() };
        this.#underWay.add(request);
        return () => this.#underWay.delete(request);
      }
      await scheduler.wait(10);
    }
    return null;
  }

  async report(runtime: Runtime): Promise<void> {
    const part = (this.#rowsPerDay ?? ROWS_PER_DAY.free) / REPORTS_PER_DAY;
    if (this.#unreported > part) await this.#tellMeter(runtime);
  }

  #allowed({ env, settings }: Runtime): number {
    this.#rowsPerDay ??=
      parseVariables(variables, env).ANONYMOUS_ROWS_PER_DAY ?? ROWS_PER_DAY[settings.CLOUDFLARE_PLAN];
    return this.#rowsPerDay;
  }

  /** If the meter does not answer, this isolate goes on by its own count. */
  async #tellMeter(runtime: Runtime): Promise<void> {
    const [day, rows] = [floorTo(nowSeconds(), DAY), this.#unreported];
    this.#spent = (day === this.#day ? this.#spent : 0) + rows;
    this.#unreported = 0;
    try {
      const meter = (runtime.env.METER as DurableObjectNamespace<ReadMeter>).getByName("anonymous");
      const total = await withTimeout(async () => meter.add(day, rows), PATIENCE_MS);
      this.#spent = Math.max(this.#spent, total);
    } catch (error) {
      runtime.log.warn("The read meter does not answer", { error: runtime.describe(error) });
    }
    this.#day = day;
  }
}

import { DurableObject } from "cloudflare:workers";

/** The one count of what readers without a token have spent today. The rate limiter counts by place, and roughly. */
export class ReadMeter extends DurableObject {
  /** Gives the day's total. */
  add(day: number, rows: number): number {
    const stored = this.ctx.storage.kv.get<{ day: number; rows: number }>("spent") ?? { day, rows: 0 };
    // An isolate whose clock is a little behind must not bring back yesterday.
    const spent = day > stored.day ? { day, rows } : { day: stored.day, rows: stored.rows + rows };
    if (rows > 0) this.ctx.storage.kv.put("spent", spent);
    return spent.rows;
  }
}

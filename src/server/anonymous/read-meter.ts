import { DurableObject } from "cloudflare:workers";
import { addSpending, NOTHING_SPENT, type Spending } from "./spending.ts";

/** Counts what readers without a token have spent today. Cloudflare's rate limiter cannot: it counts per data centre. */
export class ReadMeter extends DurableObject {
  /** Gives the day's totals. */
  add(more: Spending): Spending {
    const spent = addSpending({ ...NOTHING_SPENT, ...this.ctx.storage.kv.get<Spending>("spent") }, more);
    if (more.rows > 0) this.ctx.storage.kv.put("spent", spent);
    return spent;
  }
}

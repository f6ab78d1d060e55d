import { DurableObject } from "cloudflare:workers";
import { addSpending, NOTHING_SPENT, type Spending } from "./spending.ts";

/** The one count of what readers without a token have spent today. The rate limiter counts by place, and roughly. */
export class ReadMeter extends DurableObject {
  /** Gives the day's totals. */
  add(more: Spending): Spending {
    const spent = addSpending({ ...NOTHING_SPENT, ...this.ctx.storage.kv.get<Spending>("spent") }, more);
    if (more.rows > 0) this.ctx.storage.kv.put("spent", spent);
    return spent;
  }
}

import type { Settings } from "../../core/settings.ts";
import type { StoreLimits } from "../store.ts";

/** From https://developers.cloudflare.com/d1/platform/limits/ and https://developers.cloudflare.com/d1/platform/pricing/ */
export const D1_LIMITS: Record<Settings["CLOUDFLARE_PLAN"], StoreLimits> = {
  // An invocation may make 1,000 queries.
  paid: { bytes: 10e9, queriesPerStep: 900, rowsWrittenPerDay: Number.POSITIVE_INFINITY },
  // An invocation may make 50 queries, and an account may write 100,000 rows a day. Past that D1 fails all its queries,
  // so some rows are left for the run log and for the account's other Workers.
  free: { bytes: 500e6, queriesPerStep: 40, rowsWrittenPerDay: 85_000 },
};

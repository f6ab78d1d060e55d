import type { Settings } from "../../core/settings.ts";
import type { StoreLimits } from "../store.ts";

/** From https://developers.cloudflare.com/d1/platform/limits/ and https://developers.cloudflare.com/d1/platform/pricing/ */
export const D1_LIMITS: Record<Settings["CLOUDFLARE_PLAN"], StoreLimits> = {
  // Of 1,000 queries an invocation.
  paid: { bytes: 10e9, queriesPerStep: 900, rowsWrittenPerDay: Number.POSITIVE_INFINITY },
  // Of 50 queries, and of 100,000 rows. Past those D1 fails every query of the account, so the rest is left for the
  // run log and for the account's other Workers.
  free: { bytes: 500e6, queriesPerStep: 40, rowsWrittenPerDay: 85_000 },
};

// Apart from `open.ts`, which loads the .sql files of the migrations. Plain Node cannot, and it imports this one.
import type { Settings } from "../core/settings.ts";
import { D1_LIMITS } from "./d1/limits.ts";
import type { StoreLimits } from "./store.ts";

export const storeLimits = (plan: Settings["CLOUDFLARE_PLAN"]): StoreLimits => D1_LIMITS[plan];

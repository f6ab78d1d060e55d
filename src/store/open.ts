// Where the rest of the Worker gets its store, without knowing which it is.
import type { Settings } from "../core/settings.ts";
import { D1_LIMITS } from "./d1/limits.ts";
import { d1Store } from "./d1/store.ts";
import type { Store, StoreLimits, StoreOptions } from "./store.ts";

export interface StoreBindings {
  /** Optional, because the published files are served without it. */
  DB?: D1Database;
}

export const openStore = ({ DB }: StoreBindings, options?: StoreOptions): Store => d1Store(DB, options);

export const storeLimits = (plan: Settings["CLOUDFLARE_PLAN"]): StoreLimits => D1_LIMITS[plan];

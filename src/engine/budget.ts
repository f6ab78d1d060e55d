import type { Settings } from "./settings.ts";

/** What one alarm may spend. Local workerd enforces none of the cloud's limits, so steps keep to these themselves. */
export interface Budget {
  /** Requests to the outside. */
  requests: number;
  /** D1 queries; a batch counts as one. */
  queries: number;
  /** R2 operations. */
  objects: number;
  /** Rows held in memory, all sources of one isolate sharing 128 MB. */
  bytes: number;
  /** After this a step starts nothing new. */
  seconds: number;
}

// Each leaves room for the engine's own queries below the plan's limit.
const BUDGETS: Record<Settings["CLOUDFLARE_PLAN"], Budget> = {
  paid: { requests: 5_000, queries: 900, objects: 900, bytes: 16_000_000, seconds: 15 },
  free: { requests: 48, queries: 40, objects: 900, bytes: 2_000_000, seconds: 15 },
};

export const budgetOf = (settings: Settings): Budget => BUDGETS[settings.CLOUDFLARE_PLAN];

/** Workers keep at most this many requests waiting for a reply; further ones queue. */
export const CONNECTIONS = 6;

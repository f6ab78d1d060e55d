import type { Budget } from "../core/meter.ts";
import type { Settings } from "../core/settings.ts";
import { type Plan, planOf, UNSHRUNK } from "./limits.ts";

// Each leaves room for the engine's own queries below the plan's limit.
const BUDGETS: Record<Plan, Omit<Budget, "rows" | "connections">> = {
  paid: { requests: 5_000, queries: 900, objects: 900, bytes: 16_000_000, seconds: 15 },
  free: { requests: 48, queries: 40, objects: 900, bytes: 2_000_000, seconds: 15 },
};

export function budgetOf(settings: Settings, shrinkage = UNSHRUNK, rows = Number.POSITIVE_INFINITY): Budget {
  const { requests, queries, bytes, seconds, objects } = BUDGETS[planOf(settings, shrinkage)];
  const part = (amount: number, least: number) => Math.max(least, Math.floor(amount / 2 ** shrinkage.halvings));
  return {
    requests: part(requests, 24),
    queries: part(queries, 24),
    bytes: part(bytes, 1),
    seconds: part(seconds, 2),
    objects,
    connections: settings.RPC_CONCURRENCY,
    rows,
  };
}

/** This many sources fit into one isolate with all their connections in use. */
const SOURCES_AT_FULL_SPEED = 3;

/** One source's part of what takes memory, while so many are at work in its isolate. */
export function sharedBy(crowd: number, budget: Budget): Budget {
  const connections = Math.ceil(budget.connections * Math.min(1, SOURCES_AT_FULL_SPEED / crowd));
  return { ...budget, connections, bytes: Math.ceil(budget.bytes / crowd) };
}

/** Workers keep at most this many requests waiting for a reply; further ones queue. */
export const CONNECTIONS = 6;

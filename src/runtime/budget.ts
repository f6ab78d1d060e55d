import { PlatformLimitError } from "../core/errors.ts";
import type { Budget } from "../core/meter.ts";
import type { Settings } from "../core/settings.ts";
import { storeLimits } from "../store/limits.ts";
import type { Plan } from "./quotas.ts";

// Each leaves room below the plan's limit for the runtime's own calls.
const BUDGETS: Record<Plan, Omit<Budget, "rows" | "connections" | "queries">> = {
  paid: { requests: 5_000, objects: 900, bytes: 16_000_000, seconds: 15 },
  free: { requests: 48, objects: 900, bytes: 2_000_000, seconds: 15 },
};

/** How far steps have had to shrink below their plan's budget. It has no bearing on the daily quotas. */
export interface BudgetScale {
  /** The platform refused a step's number of calls, so steps make no more than any plan allows. */
  fewCalls: boolean;
  /** How many times the budget has been halved. Each step that succeeds takes a little off. */
  halvings: number;
}

export const FULL_BUDGET: BudgetScale = { fewCalls: false, halvings: 0 };

/** The wait before the smaller step, since an overloaded database needs a moment. */
export const RETRY_DELAY_MS = 500;

const MAX_HALVINGS = 4;

export function halve(scale: BudgetScale, times = 1): BudgetScale {
  return { ...scale, halvings: Math.min(MAX_HALVINGS, scale.halvings + times) };
}

export function recover(scale: BudgetScale): BudgetScale {
  return { ...scale, halvings: Math.max(0, scale.halvings - 0.05) };
}

/** The scale at which to try again. Null unless the error is a limit that a smaller step could stay within. */
export function shrinkAfter(error: unknown, scale: BudgetScale): BudgetScale | null {
  if (!(error instanceof PlatformLimitError) || error.limit === "quota") return null;
  if (error.limit === "calls" && !scale.fewCalls) return { ...scale, fewCalls: true };
  return scale.halvings < MAX_HALVINGS ? halve(scale) : null;
}

export function stepBudget(settings: Settings, scale = FULL_BUDGET, rows = Number.POSITIVE_INFINITY): Budget {
  const { bytes, seconds, objects } = BUDGETS[settings.CLOUDFLARE_PLAN];
  const callsPlan = scale.fewCalls ? "free" : settings.CLOUDFLARE_PLAN;
  const part = (amount: number, min: number) => Math.max(min, Math.floor(amount / 2 ** scale.halvings));
  return {
    requests: part(BUDGETS[callsPlan].requests, 24),
    queries: part(storeLimits(callsPlan).queriesPerStep, 24),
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
export function shareBudget(budget: Budget, activeSources: number): Budget {
  const connections = Math.ceil(budget.connections * Math.min(1, SOURCES_AT_FULL_SPEED / activeSources));
  return { ...budget, connections, bytes: Math.ceil(budget.bytes / activeSources) };
}

/** Workers keep at most this many requests waiting for a reply; further ones queue. */
export const CONNECTIONS = 6;

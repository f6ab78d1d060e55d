// The limits that Cloudflare enforces and local workerd does not. Every suite runs behind them.
import { AsyncLocalStorage } from "node:async_hooks";
import pLimit from "p-limit";
import { StreamHubBase } from "../../../src/api/stream/hub.ts";
import { CoordinatorBase } from "../../../src/engine/coordinator.ts";
import { SourceObjectBase } from "../../../src/engine/source-object.ts";

const PLANS = {
  paid: { requests: 10_000, queries: 1_000, objects: 10_000, rowsADay: Number.POSITIVE_INFINITY },
  free: { requests: 50, queries: 50, objects: 1_000, rowsADay: 100_000 },
};

const invocations = new AsyncLocalStorage();

export const cloud = {
  /** The account's plan, which a test may set apart from what the Worker is told. */
  plan: "paid",
  /** Each refusal so far. A test fails unless it has taken them out. */
  refusals: [],
  rowsByDay: new Map(),
  lastPutMs: new Map(),

  begin(plan) {
    Object.assign(cloud, { plan, rowsByDay: new Map(), lastPutMs: new Map() });
  },

  /** Runs a request, a cron tick, an alarm or a call to an object, each of which has limits of its own. */
  invoke: (work) => invocations.run({ requests: 0, queries: 0, objects: 0, connections: pLimit(6) }, work),

  query(values) {
    spend("queries", "Too many API requests by single Worker invocation.");
    if (rowsToday() >= PLANS[cloud.plan].rowsADay) refuse("D1_ERROR: Exceeded the free tier daily row write limit.");
    const tooBig = (value) => typeof value === "string" && value.length > 600_000 && new Blob([value]).size > 2_000_000;
    if (values.some(tooBig)) refuse("D1_ERROR: string or blob too big: SQLITE_TOOBIG");
  },

  wrote(rows) {
    cloud.rowsByDay.set(today(), rowsToday() + rows);
  },

  object(method, key) {
    spend("objects", "Too many API requests by single Worker invocation.");
    if (method !== "put") return;
    // A test may have turned the clock back.
    const sinceMs = Date.now() - (cloud.lastPutMs.get(key) ?? 0);
    if (sinceMs >= 0 && sinceMs < 1_000)
      refuse(`put: Reduce your concurrent request rate for the same object (${key}). (10058)`);
    cloud.lastPutMs.set(key, Date.now());
  },
};

const today = () => Math.floor(Date.now() / 86_400_000);

const rowsToday = () => cloud.rowsByDay.get(today()) ?? 0;

function refuse(message) {
  cloud.refusals.push(message);
  throw new Error(message);
}

function spend(kind, message) {
  const invocation = invocations.getStore();
  if (invocation && ++invocation[kind] > PLANS[cloud.plan][kind]) refuse(message);
}

const realFetch = globalThis.fetch;

globalThis.fetch = async (...request) => {
  spend("requests", "Too many subrequests.");
  const connections = invocations.getStore()?.connections;
  return connections ? connections(() => realFetch(...request)) : realFetch(...request);
};

for (const [{ prototype }, methods] of [
  [SourceObjectBase, ["alarm", "obey"]],
  [CoordinatorBase, ["alarm", "migrate", "requestCycle"]],
  [StreamHubBase, ["alarm", "committed", "webSocketMessage"]],
]) {
  for (const name of methods) {
    const method = prototype[name];
    prototype[name] = function (...input) {
      return cloud.invoke(() => method.apply(this, input));
    };
  }
}

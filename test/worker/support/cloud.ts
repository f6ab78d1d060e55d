// The limits that Cloudflare enforces and local workerd does not. Every suite runs behind them.
import { AsyncLocalStorage } from "node:async_hooks";
import { sumBy } from "es-toolkit";
import pLimit from "p-limit";
import { CoordinatorWithAlerts } from "../../../src/exports/alerts/object.ts";
import { CoordinatorBase } from "../../../src/runtime/coordinator.ts";
import { SourceObjectBase } from "../../../src/runtime/source-object.ts";
import { StreamHubBase } from "../../../src/server/websocket/hub.ts";

/** `services` are D1, R2 and Durable Objects together. */
const PER_INVOCATION = {
  paid: { requests: 10_000, queries: 1_000, services: 10_000 },
  free: { requests: 50, queries: 50, services: 1_000 },
};

/** Of the whole account, on the Free plan. */
export const PER_DAY = { rowsRead: 5_000_000, rowsWritten: 100_000, objectCalls: 100_000, objectWrites: 100_000 };

const DAY_SPENT = {
  rowsRead: "D1_ERROR: Exceeded the free tier daily row read limit.",
  rowsWritten: "D1_ERROR: Exceeded the free tier daily row write limit.",
  objectCalls: "Exceeded allowed volume of requests in Durable Objects free tier.",
  objectWrites: "Exceeded allowed rows written in Durable Objects free tier.",
};

const TOO_MANY_CALLS = "Too many API requests by single Worker invocation.";

/** In D1, and in an object's own storage. */
const ROW_BYTES = 2_000_000;
const RESULT_BYTES = 50_000_000;

const invocations = new AsyncLocalStorage();

export const cloud = {
  /** The account's plan, which a test may set apart from what the Worker is told. */
  plan: "paid",
  /** Each refusal so far. A test fails unless it has taken them out. */
  refusals: [],
  /** What each UTC day has used of `PER_DAY`. */
  days: new Map(),
  lastPutMs: new Map(),

  begin(plan) {
    Object.assign(cloud, { plan, days: new Map(), lastPutMs: new Map() });
  },

  get today() {
    const day = Math.floor(Date.now() / 86_400_000);
    if (!cloud.days.has(day)) cloud.days.set(day, { rowsRead: 0, rowsWritten: 0, objectCalls: 0, objectWrites: 0 });
    return cloud.days.get(day);
  },

  /** Runs a request, a cron tick, an alarm or a call to an object, each of which has limits of its own. */
  invoke: (work, usage = { connections: pLimit(6) }) =>
    invocations.run(Object.assign(usage, { requests: 0, queries: 0, services: 0 }), work),

  get invocation() {
    return invocations.getStore();
  },

  /** A query, or a batch of them, is about to run. */
  query(statements) {
    spend("queries", TOO_MANY_CALLS);
    spend("services", TOO_MANY_CALLS);
    needToday("rowsRead");
    needToday("rowsWritten");
    if (statements.flatMap(rowsBoundBy).some((row) => sizeOf(row) > ROW_BYTES))
      refuse("D1_ERROR: string or blob too big: SQLITE_TOOBIG");
  },

  queried(metas, result) {
    cloud.today.rowsRead += sumBy(metas, ({ rows_read }) => rows_read);
    cloud.today.rowsWritten += sumBy(metas, ({ rows_written }) => rows_written);
    if (sizeOf(result) > RESULT_BYTES) refuse("D1_ERROR: The result is larger than 50 MB.");
  },

  useBucket(method, key) {
    spend("services", TOO_MANY_CALLS);
    if (method !== "put") return;
    // A test may have turned the clock back.
    const sinceMs = Date.now() - (cloud.lastPutMs.get(key) ?? 0);
    if (sinceMs >= 0 && sinceMs < 1_000)
      refuse(`put: Reduce your concurrent request rate for the same object (${key}). (10058)`);
    cloud.lastPutMs.set(key, Date.now());
  },

  callObject() {
    spend("services", TOO_MANY_CALLS);
    useToday("objectCalls");
  },

  /** An object stores a value, or sets its alarm. */
  writeInObject(value) {
    if (sizeOf(value) > ROW_BYTES) refuse("string or blob too big: SQLITE_TOOBIG");
    useToday("objectWrites");
  },

  /** Cloudflare's cache would keep an answer that says nothing for two hours. */
  answered({ status, headers }, path) {
    if (status !== 101 && !headers.has("Cache-Control")) refuse(`${path} answered without Cache-Control.`);
  },
};

function refuse(message) {
  cloud.refusals.push(message);
  throw new Error(message);
}

function spend(kind, message) {
  const { invocation } = cloud;
  if (invocation && ++invocation[kind] > PER_INVOCATION[cloud.plan][kind]) refuse(message);
}

function needToday(kind) {
  if (cloud.plan === "free" && cloud.today[kind] >= PER_DAY[kind]) refuse(DAY_SPENT[kind]);
}

function useToday(kind, amount = 1) {
  needToday(kind);
  cloud.today[kind] += amount;
}

/** The values of each row of a `VALUES` list; of any other statement, each value alone. */
function rowsBoundBy({ sql, values }) {
  const list = /\bVALUES\s*(\(.*)/is.exec(sql)?.[1];
  const rest = [...values];
  const rows = list?.split(/\)\s*,\s*\(/).map((row) => rest.splice(0, row.split("?").length - 1)) ?? [];
  return [...rows, ...rest];
}

/** In bytes. Short text is counted by its characters, which keeps a large result quick to weigh. */
function sizeOf(value) {
  if (typeof value === "string") return value.length > 100_000 ? new Blob([value]).size : value.length;
  if (value === null || typeof value !== "object") return 8;
  if (Array.isArray(value)) return sumBy(value, sizeOf);
  return value.byteLength ?? sumBy(Object.entries(value), sizeOf);
}

const realFetch = globalThis.fetch;

globalThis.fetch = async (...request) => {
  spend("requests", "Too many subrequests.");
  const connections = cloud.invocation?.connections;
  return connections ? connections(() => realFetch(...request)) : realFetch(...request);
};

/**
 * The limits are the object's, and each event tops them up (`topUpActor` in workerd). So a read that one alarm began
 * ahead, and that goes on during the next, counts against the next.
 */
const usageOfAlarms = new WeakMap();

/** What each is billed as, where no stub has counted it: twenty frames make a request. */
const OBJECT_CALLS = { alarm: 1, webSocketMessage: 1 / 20 };

for (const [{ prototype }, methods] of [
  [SourceObjectBase, ["alarm", "applyCommand"]],
  [CoordinatorWithAlerts, ["alarm", "alertReports", "flushAlerts"]],
  [CoordinatorBase, ["migrate", "requestCycle"]],
  [StreamHubBase, ["alarm", "committed", "webSocketMessage"]],
]) {
  for (const name of methods) {
    const method = prototype[name];
    prototype[name] = function (...input) {
      if (name in OBJECT_CALLS) useToday("objectCalls", OBJECT_CALLS[name]);
      if (!usageOfAlarms.has(this)) usageOfAlarms.set(this, { connections: pLimit(6) });
      return cloud.invoke(() => method.apply(this, input), name === "alarm" ? usageOfAlarms.get(this) : undefined);
    };
  }
}

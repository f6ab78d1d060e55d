// The order of logs in the chain, and when two are the same.
import { difference, union, zip } from "es-toolkit";
import type { RawLog } from "./model.ts";

/** The transaction comes before `logIndex`, which some nodes count for each transaction, or from below zero. */
export function compareLogs(a: RawLog, b: RawLog): number {
  return a.block - b.block || a.transactionIndex - b.transactionIndex || (a.logIndex | 0) - (b.logIndex | 0);
}

/** A log's place and content, as text. */
export function identify(log: RawLog): string {
  return `${log.block} ${log.transactionIndex} ${log.logIndex} ${log.address} ${log.topics} ${log.data}`;
}

/** The logs of some blocks, once `fresh` has replaced what was stored for the filters. */
export function mergeLogs(stored: readonly RawLog[], fresh: readonly RawLog[], filters: readonly string[]): RawLog[] {
  const others = stored
    .map((log) => ({ ...log, filters: difference(log.filters, filters) }))
    .filter((log) => log.filters.length > 0);
  // Lists, since two logs can be alike in everything where `logIndex` is unreliable.
  const unmatched = Map.groupBy(others, identify);
  const merged = fresh.map((log) => {
    const twin = unmatched.get(identify(log))?.shift();
    if (!twin) return log;
    const included = log.included && twin.included ? mergeIncluded(twin, log) : (log.included ?? twin.included);
    return { ...log, filters: union(twin.filters, log.filters).sort(), included };
  });
  const left = new Set([...unmatched.values()].flat());
  return [...others.filter((log) => left.has(log)), ...merged].sort(compareLogs);
}

/**
 * Only `logIndex` places a fresh log among the stored ones of its transaction. An index that fails to rise within a
 * block shows a node that counts in a way of its own, so the two readings may not be comparable.
 */
export function mayBeMisordered(merged: readonly RawLog[], filters: readonly string[]): boolean {
  const isFresh = (log: RawLog) => log.filters.some((id) => filters.includes(id));
  const neighbours = zip(merged.slice(0, -1), merged.slice(1)).filter(([a, b]) => a.block === b.block);
  return (
    neighbours.some(([a, b]) => a.logIndex >= b.logIndex) &&
    neighbours.some(([a, b]) => a.transactionIndex === b.transactionIndex && isFresh(a) !== isFresh(b))
  );
}

function mergeIncluded(older: RawLog, newer: RawLog): RawLog["included"] {
  const parts = (["block", "transaction", "receipt"] as const)
    .filter((part) => older.included?.[part] || newer.included?.[part])
    .map((part) => [part, { ...older.included?.[part], ...newer.included?.[part] }]);
  return Object.fromEntries(parts);
}

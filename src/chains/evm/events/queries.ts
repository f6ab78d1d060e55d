// From filters to as few calls of eth_getLogs as can be, and from the logs back to the filters.
import { uniq } from "es-toolkit";
import type { Address, Hex } from "viem";
import type { KnownChildren } from "./children.ts";
import { type Bounded, topicsTest } from "./filters.ts";
import type { RawLog } from "./model.ts";

export interface Query {
  from: number;
  /** Included. */
  to: number;
  /** The addresses, and then the topics of each place. Null allows any. */
  lists: readonly (readonly Hex[] | null)[];
}

/** An address, and four topics. The event's own topic is merged first, so that contracts of one kind come out alike. */
const MERGE_ORDER = [1, 0, 2, 3, 4];

/** Merges the queries that differ in one list only. Any other merge would fetch logs that nobody wants. */
function mergeAt(queries: readonly Query[], place: number): Query[] {
  const alike = Map.groupBy(queries, ({ lists }) => lists.map((list, at) => (at === place ? "" : list)).join(";"));
  return [...alike.values()].map((group) => {
    const [{ lists }] = group as [Query];
    const differing = group.map((query) => query.lists[place]);
    const merged = differing.every(Boolean) ? uniq(differing.flat() as Hex[]).sort() : null;
    const from = Math.min(...group.map((query) => query.from));
    return { from, to: Math.max(...group.map((query) => query.to)), lists: lists.with(place, merged) };
  });
}

/** @param maxChildren A factory's children are asked for by topic alone once they are more than this. */
export function planQueries(
  filters: readonly Bounded[],
  range: Pick<Query, "from" | "to">,
  children: KnownChildren,
  maxChildren: number,
): Query[] {
  const queries = filters.flatMap(({ filter: { addresses, parent, topics }, first, last }): Query[] => {
    const [from, to] = [Math.max(first, range.from), Math.min(last, range.to)];
    if (from > to) return [];
    const own = parent ? children.list(parent.filter.id, Math.min(to, parent.endBlock), maxChildren) : addresses;
    const lists = [own, ...[0, 1, 2, 3].map((place) => topics[place] ?? null)];
    return own?.length === 0 ? [] : [{ from, to, lists }];
  });
  return MERGE_ORDER.reduce(mergeAt, queries);
}

export function queryTest({ from, to, lists }: Query): (log: RawLog) => boolean {
  const addresses = lists[0] && new Set(lists[0]);
  const hasTopics = topicsTest(lists.slice(1));
  return (log) =>
    log.block >= from && log.block <= to && hasTopics(log.topics) && (addresses?.has(log.address) ?? true);
}

/** Gives a function from a log to the sorted ids of the filters that it matches. Equal lists are one array. */
export function filterMatcher(filters: readonly Bounded[], children: KnownChildren): (log: RawLog) => string[] {
  const tests = filters.map(({ filter: { id, addresses, parent, topics }, first, last }) => {
    const hasTopics = topicsTest(topics);
    const isChild = (log: RawLog) =>
      !parent || children.since(parent.filter.id, log.address) <= Math.min(log.block, parent.endBlock);
    const matches = (log: RawLog) => log.block >= first && log.block <= last && hasTopics(log.topics) && isChild(log);
    return { id, addresses, matches };
  });
  const ofAnyAddress = tests.filter(({ addresses }) => !addresses);
  const byAddress = new Map<Address, typeof tests>();
  for (const test of tests) {
    for (const address of test.addresses ?? [])
      byAddress.set(address, [...(byAddress.get(address) ?? ofAnyAddress), test]);
  }

  const lists = new Map<string, string[]>([["", []]]);
  return (log) => {
    let key = "";
    for (const { id, matches } of byAddress.get(log.address) ?? ofAnyAddress) {
      if (matches(log)) key = key ? `${key},${id}` : id;
    }
    if (!lists.has(key)) lists.set(key, key.split(",").sort());
    return lists.get(key) as string[];
  };
}

// The config's filters as the driver uses them: with their blocks, and with what each factory's event announces.
import { sortBy } from "es-toolkit";
import { type Address, type Hex, keccak256, stringToHex, zeroAddress } from "viem";
import type { Range } from "../../../core/ranges.ts";
import { fullSignature } from "./abi.ts";
import { eventDecoder } from "./decode.ts";
import { addressesAt } from "./factory.ts";
import type { Children, LogFilter, RawLog, Subscription } from "./model.ts";
import type { EventsState } from "./state.ts";
import { isChildren } from "./subscriptions.ts";

export interface Filter extends Omit<LogFilter, "addresses"> {
  /** Null for any contract, and for a factory's children. */
  addresses: readonly Address[] | null;
  /** For a factory's children: the filter that finds them, and the last block in which it does so for this filter. */
  parent: { filter: Filter; endBlock: number } | null;
  /** How many factories it descends from. */
  depth: number;
  /** For a factory's event: the children that a log announces. */
  announced: ((log: RawLog) => Address[]) | null;
}

/** A filter, and the blocks that are wanted of it. */
export interface Bounded {
  filter: Filter;
  first: number;
  last: number;
}

/** The last block of a filter that has no end. It is small enough that its logs' keys are still safe integers. */
export const NO_END = 2 ** 33 - 2;

function announcedBy({ event, parameters }: Children): Filter["announced"] {
  const decode = eventDecoder(event);
  return (log) => {
    const args = decode(log);
    if (typeof args === "string") return [];
    return parameters.flatMap((path) => addressesAt(event, args, path)).filter((child) => child !== zeroAddress);
  };
}

/**
 * Each filter once, over all the blocks that anyone wants of it, factories first. A factory's event has a filter for
 * each way of reading children from it, so that a new way is noticed as history that has yet to be read.
 */
export function planFilters(subscriptions: readonly Subscription[]): Filter[] {
  const byId = new Map<string, Filter>();
  const widest = (pick: typeof Math.min, a: number | null, b: number | null) =>
    a === null || b === null ? null : pick(a, b);

  function add(given: LogFilter, announced: Filter["announced"] = null): Filter {
    const { addresses } = given;
    const parent = isChildren(addresses) ? addParent(addresses) : null;
    const own = isChildren(addresses) ? null : addresses;
    const depth = parent ? parent.filter.depth + 1 : 0;
    const filter = byId.get(given.id) ?? { ...given, addresses: own, parent, depth, announced };
    filter.startBlock = widest(Math.min, filter.startBlock, given.startBlock);
    filter.endBlock = widest(Math.max, filter.endBlock, given.endBlock);
    if (filter.parent && parent) filter.parent.endBlock = Math.max(filter.parent.endBlock, parent.endBlock);
    byId.set(filter.id, filter);
    return filter;
  }

  function addParent(children: Children): Filter["parent"] {
    const { filter, event, parameters } = children;
    const content = JSON.stringify([filter.id, fullSignature(event), parameters, filter.startBlock]);
    const id = keccak256(stringToHex(content)).slice(2, 14);
    return { filter: add({ ...filter, id }, announcedBy(children)), endBlock: filter.endBlock ?? NO_END };
  }

  for (const filter of subscriptions.flatMap(({ filters }) => filters)) add(filter);
  return sortBy([...byId.values()], ["depth"]);
}

/** The contracts whose deployment decides a start, and has yet to be found. */
export function awaitingDeployment(filters: readonly Filter[], { deployments }: EventsState): Address[] {
  const addresses = filters.flatMap(({ startBlock, addresses }) => (startBlock === null && addresses) || []);
  return [...new Set(addresses)].filter((address) => deployments[address] === undefined);
}

/** Until a deployment has been found, all history counts as missing. */
function firstBlock({ startBlock, parent, addresses }: Filter, state: EventsState): number {
  if (startBlock !== null) return startBlock;
  if (parent) return firstBlock(parent.filter, state);
  return addresses?.reduce((first, address) => Math.min(first, state.deployments[address] ?? 0), NO_END) ?? 0;
}

export function bound(filters: readonly Filter[], state: EventsState): Bounded[] {
  return filters.map((filter) => ({ filter, first: firstBlock(filter, state), last: filter.endBlock ?? NO_END }));
}

export function filterBounds(filters: readonly Filter[], state: EventsState): Record<string, Range> {
  const ranges = bound(filters, state).map(({ filter, first, last }) => [filter.id, [Math.min(first, last), last + 1]]);
  return Object.fromEntries(ranges);
}

/** The last block that any contract wants. A factory is followed only for its children's sake. */
export function lastBlock(filters: readonly Filter[]): number {
  return Math.max(...filters.filter(({ announced }) => !announced).map(({ endBlock }) => endBlock ?? NO_END));
}

export function topicsTest(topics: LogFilter["topics"]): (given: readonly Hex[]) => boolean {
  const sets = topics.map((allowed) => allowed && new Set(allowed));
  return (given) => sets.every((allowed, place) => !allowed || allowed.has(given[place] as Hex));
}

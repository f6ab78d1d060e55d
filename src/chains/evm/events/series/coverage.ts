// Which intervals of an event are whole. That follows from the blocks that have been read, and the times of the blocks
// at their edges. The clock has no say, since a block that is dated before now may still be to come.
import { isSubset, once, uniq } from "es-toolkit";
import { digestSync } from "../../../../core/digest.ts";
import { between, intersect, type Ranges, subtract, union } from "../../../../core/ranges.ts";
import { floorTo, NEVER } from "../../../../core/time.ts";
import { coverageBehindCursor } from "../../../../sync/stream/coverage.ts";
import type { EventsConfig } from "../config.ts";
import { bound, type Filter, filterBounds, NO_END } from "../filters.ts";
import type { Subscription } from "../model.ts";
import type { EventsState } from "../state.ts";
import { subscriptionVersion } from "../subscriptions.ts";
import type { SeriesRule } from "./config.ts";

const withFactories = (filter: Filter): Filter[] => [
  filter,
  ...(filter.parent ? withFactories(filter.parent.filter) : []),
];

/** By series: what its stored sums have to be made from. An edit of `value` leaves the old sums answering. */
export function seriesRecipes({ series, subscriptions, interval }: EventsConfig): Record<string, string> {
  const recipe = ({ event, value }: SeriesRule) => {
    const subscription = subscriptions.find(({ name }) => name === event) as Subscription;
    return digestSync([interval, subscriptionVersion(subscription), Boolean(value)]).slice(0, 8);
  };
  return Object.fromEntries(series.map((rule) => [rule.id, recipe(rule)]));
}

export interface Intervals {
  whole: Ranges;
  /** Those that touch blocks which an operator gave up on. */
  lost: Ranges;
  /** The first interval, and the end of the last. Undefined while that block has not been reached. */
  from?: number;
  until?: number;
  /** Some of the blocks behind the cursor are still to be read, or dated. */
  isBehind: boolean;
}

/** The filters that deliver an event, and its own blocks, since other events may want more of those filters. */
interface EventBlocks {
  filters: Filter[];
  startBlock: number | null;
  last: number;
}

export class SumsCoverage {
  readonly #config: EventsConfig;
  readonly #recipes = once(() => seriesRecipes(this.#config));
  readonly #filterIds: readonly string[];
  readonly #events: Record<string, EventBlocks>;

  constructor(config: EventsConfig, filters: readonly Filter[]) {
    this.#config = config;
    this.#filterIds = filters.map(({ id }) => id);
    const events = config.subscriptions.map(({ name, filters: own }) => {
      const planned = filters.filter(({ id }) => own.some((filter) => filter.id === id));
      return [name, { filters: planned, startBlock: own[0]?.startBlock ?? null, last: own[0]?.endBlock ?? NO_END }];
    });
    this.#events = Object.fromEntries(events);
  }

  recipeOf(id: string): string | undefined {
    return this.#recipes()[id];
  }

  /** Whether the live table holds this series as the config now has it. */
  isBuilt(id: string, { tables, tablesVersion }: EventsState): boolean {
    // With no filter added, it is a repair that has outdated the tables, and any sum may lack the logs that it found.
    const isRepaired = tables !== "current" && isSubset(tablesVersion?.filters ?? [], this.#filterIds);
    return !isRepaired && tablesVersion?.outputs?.[id] === this.recipeOf(id);
  }

  /** The blocks whose times tell which intervals are whole. They are of every event, so a new series needs no more. */
  edges(state: EventsState): number[] {
    const edges = Object.keys(this.#events).flatMap((event) => {
      const { summed, last } = this.#blocks(event, state);
      const ends = summed.map(([, to]) => to - 1).filter((end) => end === last || !followsCursor(end, state));
      return [...summed.map(([from]) => from), ...ends];
    });
    return uniq(edges);
  }

  intervals({ id, event }: Pick<SeriesRule, "id" | "event">, state: EventsState): Intervals {
    const { summed, first, last, missing } = this.#blocks(event, state);
    const { interval } = this.#config;
    const startOf = (block: number) => {
      const time = state.blockTimes[block] ?? (block === state.cursor && block !== last ? state.through : null);
      return time === null || block > state.cursor ? undefined : floorTo(time, interval);
    };
    const endOf = (block: number) => {
      const start = startOf(block);
      return start === undefined ? undefined : start + interval;
    };
    // The interval of an edge may also hold blocks beyond it, unless the contract has none there.
    const edges = summed.map(([from, to]) => [
      from === first ? startOf(from) : endOf(from),
      to - 1 === last ? endOf(last) : startOf(to - 1),
    ]);
    const isBehind = missing.length > 0 || edges.flat().includes(undefined) || !this.isBuilt(id, state);
    const whole = isBehind ? [] : union(edges as [number, number][]);
    const from = startOf(summed[0]?.[0] ?? first);
    const lost = isBehind ? [] : subtract(between(from ?? NEVER, edges.at(-1)?.[0] ?? 0), whole);
    return { whole, lost, from, until: endOf(last), isBehind };
  }

  /** The times whose points a commit completes, takes back or replaces. */
  changedTimes(before: EventsState, after: EventsState): Ranges {
    if (before.rebuild && !after.rebuild) return between(0, NEVER);
    const changes = this.#config.series.flatMap((series) => {
      const [was, is] = [this.intervals(series, before).whole, this.intervals(series, after).whole];
      return [subtract(was, is), subtract(is, was)];
    });
    return union(...changes);
  }

  #blocks(event: string, state: EventsState) {
    const { filters, startBlock, last } = this.#events[event] as EventBlocks;
    const first = startBlock ?? Math.min(...bound(filters, state).map((one) => one.first));
    const bounds = filterBounds(filters.flatMap(withFactories), state);
    const gaps = coverageBehindCursor(state, { start: first, filters: Object.keys(bounds), bounds });
    // Outdated tables stay as they are, while the cursor moves on.
    const projected = between(first, Math.min(last, state.cursor, state.outdatedAt ?? NO_END) + 1);
    return { first, last, missing: intersect(projected, gaps.missing), summed: subtract(projected, gaps.lost) };
  }
}

/** The cursor's own time is in the state, for as long as the tables move with it. */
const followsCursor = (block: number, { cursor, tables }: EventsState): boolean =>
  block === cursor && tables === "current";

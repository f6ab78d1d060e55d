/** The traffic that gives an events source something to index. */
import { uniq } from "es-toolkit";
import { type AbiEvent, toEventSelector } from "viem";
import type { EventsConfig } from "../../../chains/evm/events/config.ts";
import { planFilters } from "../../../chains/evm/events/filters.ts";
import type { Children, LogFilter } from "../../../chains/evm/events/model.ts";
import { isChildren } from "../../../chains/evm/events/subscriptions.ts";
import { MINT, PAIR_CREATED, SWAP, SYNC, TRANSFER } from "./contracts.ts";
import { type MadeUpEvents, TOKEN, type Traffic } from "./spec.ts";

/** One kind of transaction, and the blocks in which the config looks for it. */
export type Flow = Pick<LogFilter, "startBlock" | "endBlock"> &
  ({ token: string } | { poolsOf: string } | { swapsOf: string } | { events: Omit<MadeUpEvents, "count"> });

/** Of a longer list, only so many get traffic. */
const MAX_ADDRESSES = 10;

/** How many arguments are indexed in the events that the simulated token and pools log, by selector. */
const INDEXED = { [TRANSFER]: 2, [PAIR_CREATED]: 2, [SWAP]: 2, [SYNC]: 0, [MINT]: 1 };

function standardSelector(event: AbiEvent, { topics }: LogFilter): string | undefined {
  const selector = toEventSelector(event);
  const fits = event.inputs.every(({ indexed = false }, at) => indexed === at < (INDEXED[selector] ?? Number.NaN));
  return selector in INDEXED && fits && topics.length === 1 && !event.anonymous ? selector : undefined;
}

/** The factory, if these are the pools of one like Uniswap v2's. */
function poolFactory({ event, filter, parameters }: Children): string | undefined {
  const { addresses } = filter;
  const isPair = ["2", event.inputs[2]?.name].includes(parameters.join());
  const isStandard = standardSelector(event, filter) === PAIR_CREATED && isPair;
  return isStandard && !isChildren(addresses) ? addresses?.[0] : undefined;
}

/** A factory's flow comes before its children's. */
export function planFlows(configs: readonly EventsConfig[]): Flow[] {
  const flows = new Map<string, Flow>();

  /** Of two flows that are alike, the earlier start holds, so that balances add up from the first block. */
  function add(what: object, { startBlock, endBlock }: LogFilter): void {
    const key = JSON.stringify(what);
    const known = flows.get(key);
    const isEarlier = !known || (startBlock ?? Infinity) < (known.startBlock ?? Infinity);
    if (isEarlier) flows.set(key, { ...what, startBlock, endBlock } as Flow);
  }

  function emittersOf({ addresses }: LogFilter): MadeUpEvents["emitters"] {
    if (!isChildren(addresses)) return addresses?.slice(0, MAX_ADDRESSES) ?? [TOKEN];
    const { event, filter, parameters } = addresses;
    const factory = poolFactory(addresses);
    const family = factory ?? `${filter.id} ${parameters}`;
    const announces = parameters.map((parameter) => ({ family, parameter }));
    if (factory) add({ poolsOf: factory }, filter);
    else add({ events: { event, emitters: emittersOf(filter), topics: filter.topics, announces } }, filter);
    return { childrenOf: family };
  }

  const wanted = configs
    .flatMap(({ subscriptions }) => subscriptions)
    .flatMap(({ event, filters }) => filters.slice(0, MAX_ADDRESSES).map((filter) => ({ event, filter })))
    .map((one) => ({ ...one, emitters: emittersOf(one.filter) }));

  for (const { event, filter, emitters } of wanted) {
    const selector = standardSelector(event, filter);
    const factory = isChildren(filter.addresses) && poolFactory(filter.addresses);
    const own = Array.isArray(emitters) ? emitters : [];
    if (factory && selector && selector !== PAIR_CREATED) add({ swapsOf: factory }, filter);
    else if (selector === TRANSFER && own.length > 0) for (const token of own) add({ token }, filter);
    else if (selector === PAIR_CREATED && own.length > 0) for (const poolsOf of own) add({ poolsOf }, filter);
    else if (!isAnnouncement(event, emitters)) add({ events: { event, emitters, topics: filter.topics } }, filter);
  }

  function isAnnouncement(event: AbiEvent, emitters: MadeUpEvents["emitters"]): boolean {
    const keys = (one: MadeUpEvents["emitters"]) => (Array.isArray(one) ? one : [one.childrenOf]);
    return flows.values().some((flow) => {
      if (!("events" in flow && flow.events.announces)) return false;
      const isShared = keys(flow.events.emitters).some((key) => keys(emitters).includes(key));
      return isShared && toEventSelector(flow.events.event) === toEventSelector(event);
    });
  }
  return [...flows.values()];
}

/** The addresses that the configs name, factories included. */
export const namedAddresses = (configs: readonly EventsConfig[]): string[] =>
  uniq(configs.flatMap(({ subscriptions }) => planFilters(subscriptions)).flatMap(({ addresses }) => addresses ?? []));

/** A factory makes one child for so many transactions of another flow. */
const TRANSACTIONS_PER_CHILD = 50;

const makesChildren = (flow: Flow): boolean => "poolsOf" in flow || ("events" in flow && !!flow.events.announces);

/** `count` transactions of the flow. Fewer, if they make children. */
export function trafficOf(flow: Flow, count: number): Traffic {
  const own = makesChildren(flow) ? Math.ceil(count / TRANSACTIONS_PER_CHILD) : count;
  if ("token" in flow) return { token: flow.token, transfers: own, holders: 1_000 };
  if ("poolsOf" in flow) return { factory: flow.poolsOf, pools: own };
  return "swapsOf" in flow ? { factory: flow.swapsOf, swaps: own } : { events: { ...flow.events, count: own } };
}

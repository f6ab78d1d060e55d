// From a config's contracts to what has to be fetched.
import { sortBy, uniq, uniqBy } from "es-toolkit";
import {
  type Abi,
  type AbiEvent,
  type Address,
  BaseError,
  encodeAbiParameters,
  type Hex,
  isHash,
  isHex,
  keccak256,
  stringToHex,
  toEventSelector,
} from "viem";
import { suggest } from "../../../core/nearest.ts";
import { fullSignature, isHashed } from "./abi.ts";
import type { Children, Include, LogFilter, Subscription } from "./model.ts";

type Topics = LogFilter["topics"];

export interface ParsedFactory {
  address: Address[] | ParsedFactory;
  event: AbiEvent;
  parameters: string[];
  startBlock: number | null;
  endBlock: number | null;
}

export interface ParsedContract {
  abi: Abi;
  address: Address[] | ParsedFactory | null;
  startBlock: number | null;
  endBlock: number | null;
  /** `event` is a name of `eventsByName`. */
  filters: { event: string; topics: Topics }[];
  include: Include | null;
}

function encodeTopic(input: AbiEvent["inputs"][number], value: unknown): Hex {
  if (input.type === "string" && typeof value === "string") return keccak256(stringToHex(value));
  if (input.type === "bytes" && isHex(value)) return keccak256(value);
  if (isHashed(input)) {
    if (input.type.startsWith("tuple") || input.type.endsWith("]")) {
      if (typeof value === "string" && isHash(value)) return value.toLowerCase() as Hex;
      throw new Error(`${input.name} is indexed by its hash, so give that`);
    }
  } else if (!/int/.test(input.type) || typeof value === "bigint" || Number.isSafeInteger(value)) {
    try {
      return encodeAbiParameters([input], [value]).toLowerCase() as Hex;
    } catch (error) {
      if (!(error instanceof BaseError || error instanceof TypeError)) throw error;
    }
  }
  throw new Error(`${String(value)} does not fit ${input.type} ${input.name ?? ""}`.trim());
}

/** The topics of the event's logs that have these arguments. Throws an error whose message is the fix. */
export function eventTopics(event: AbiEvent, args: Record<string, unknown> = {}): Topics {
  const indexed = new Map(
    event.inputs.flatMap((input, index) => (input.indexed ? [[input.name || String(index), input] as const] : [])),
  );
  const stray = Object.keys(args).find((name) => !indexed.has(name));
  if (stray) throw new Error(`${event.name} has no indexed argument ${stray}. ${suggest(stray, [...indexed.keys()])}`);

  const topics = [...indexed].map(([name, input]) => {
    if (args[name] === null || !Object.hasOwn(args, name)) return null;
    const values = [args[name]].flat();
    if (values.length === 0) throw new Error(`an empty list for ${name} matches no log`);
    return uniq(values.map((value) => encodeTopic(input, value))).sort();
  });
  const all = event.anonymous ? topics : [[toEventSelector(event)], ...topics];
  return all.slice(0, all.findLastIndex((allowed) => allowed !== null) + 1);
}

/** Up to this many addresses have a filter each. A longer list is split into 64, to keep the coverage small. */
const MAX_SEPARATE_ADDRESSES = 128;

/** An address that is added to a list changes the group that it falls into, and no other. */
function addressGroups(addresses: readonly Address[]): Address[][] {
  if (addresses.length <= MAX_SEPARATE_ADDRESSES) return addresses.map((address) => [address]);
  const groups = Map.groupBy(addresses, (address) => Number.parseInt(address.slice(-2), 16) % 64);
  return [...groups.values()];
}

export const isChildren = (addresses: LogFilter["addresses"]): addresses is Children =>
  addresses !== null && "event" in addresses;

function logFilter(filter: Omit<LogFilter, "id">, addressesKey: unknown = filter.addresses): LogFilter {
  const content = JSON.stringify([addressesKey, filter.topics, filter.include]);
  return { id: keccak256(stringToHex(content)).slice(2, 14), ...filter };
}

type Rest = Omit<LogFilter, "id" | "addresses">;

function childrenFilter(factory: ParsedFactory, rest: Rest): LogFilter {
  const { address, event, parameters } = factory;
  const announcements: Rest = {
    topics: eventTopics(event),
    include: null,
    startBlock: factory.startBlock ?? rest.startBlock,
    endBlock: factory.endBlock ?? rest.endBlock,
  };
  const filter = Array.isArray(address)
    ? logFilter({ addresses: address, ...announcements })
    : childrenFilter(address, announcements);
  // The blocks in which children are looked for decide who they are, and so what a stored range holds.
  const key = [filter.id, fullSignature(event), parameters, filter.startBlock, factory.endBlock];
  return logFilter({ addresses: { filter, event, parameters }, ...rest }, key);
}

/** What decides which events a subscription gets, and what they hold. */
export function subscriptionVersion({ name, event, filters }: Subscription): unknown {
  return [name, fullSignature(event), filters.map(({ id, startBlock, endBlock }) => [id, startBlock, endBlock])];
}

export function subscribe(contract: string, options: ParsedContract, name: string, event: AbiEvent): Subscription {
  const { address, include, startBlock, endBlock } = options;
  const narrowed = options.filters.filter((filter) => filter.event === name).map(({ topics }) => topics);
  const filters = (narrowed.length > 0 ? narrowed : [eventTopics(event)]).flatMap((topics) => {
    const rest = { topics, include, startBlock, endBlock };
    if (address === null) return logFilter({ addresses: null, ...rest });
    if (!Array.isArray(address)) return childrenFilter(address, rest);
    return addressGroups(address).map((addresses) => logFilter({ addresses, ...rest }));
  });
  const distinct = uniqBy(filters, ({ id }) => id);
  return { name: `${contract}:${name}`, contract, event, filters: sortBy(distinct, ["id"]) };
}

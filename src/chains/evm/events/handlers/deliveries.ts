// From stored logs to the events that their subscriptions get.
import { toEventSelector } from "viem";
import { eventsByName } from "../abi.ts";
import type { EventsConfig } from "../config.ts";
import { type Decoder, eventDecoder } from "../decode.ts";
import { addIncluded } from "../included.ts";
import type { LogFilter, RawLog, Subscription } from "../model.ts";
import type { EvmEvent } from "../types.ts";

export interface Delivery {
  log: RawLog;
  /** The place in the batch of the first log of its block. */
  blockStart: number;
  subscription: Subscription;
  event: EvmEvent;
}

/** A log that no event of its contract's ABI fits. */
export interface Undecoded extends Omit<Delivery, "event"> {
  reason: string;
}

interface Recipient {
  subscription: Subscription;
  /** Its own, which are all for the same blocks and fields. */
  filter: LogFilter;
  order: number;
  decode: Decoder;
  /** Those of the ABI's other events that its filters can match too. */
  ambiguous: { anonymous: boolean; decode: Decoder }[];
}

function recipient(config: EventsConfig, subscription: Subscription, order: number): Recipient {
  const { event, contract, filters } = subscription;
  const ambiguous = [...eventsByName(config.contracts[contract]?.abi as never).values()]
    .filter((other) => other !== event)
    .filter(
      (other) => event.anonymous || (other.name === event.name && toEventSelector(other) === toEventSelector(event)),
    )
    .map((other) => ({ anonymous: other.anonymous === true, decode: eventDecoder(other) }));
  return { subscription, filter: filters[0] as LogFilter, order, decode: eventDecoder(event), ambiguous };
}

const pad = (value: number, digits: number): string => String(value).padStart(digits, "0");

export const eventId = ({ block, transactionIndex, logIndex }: RawLog): string =>
  `${pad(block, 10)}-${pad(transactionIndex, 5)}-${pad(logIndex, 6)}`;

export function toEvent(log: RawLog, { event, filters }: Subscription, args: unknown, id: string): EvmEvent {
  const built = {
    id,
    name: event.name,
    args,
    // The log is stored after the handlers have run, so they must not be able to change it.
    log: { address: log.address, logIndex: log.logIndex, topics: log.topics.slice(), data: log.data },
    block: { number: BigInt(log.block), hash: log.blockHash, timestamp: BigInt(log.timestamp) },
    transaction: { hash: log.transactionHash },
  };
  const include = filters[0]?.include;
  if (!include) return built;
  addIncluded(built.block, "block", include.block, log.included?.block);
  addIncluded(built.transaction, "transaction", include.transaction, log.included?.transaction);
  if (include.receipt.length === 0) return built;
  return Object.assign(built, {
    transactionReceipt: addIncluded({}, "receipt", include.receipt, log.included?.receipt),
  });
}

/** Decoded events take several times the memory of their logs. In small parts they are collected young, and cheaply. */
const LOGS_PER_PART = 100;

/** Gives the events of a batch of logs in order, a part at a time, and adds to `undecoded` on the way. */
export type Deliver = (logs: readonly RawLog[], undecoded: Undecoded[]) => Generator<Delivery[]>;

export function prepareDeliveries(config: EventsConfig): Deliver {
  const byFilter = new Map<string, Recipient[]>();
  for (const [order, subscription] of config.subscriptions.entries()) {
    const one = recipient(config, subscription, order);
    for (const { id } of subscription.filters) byFilter.set(id, [...(byFilter.get(id) ?? []), one]);
  }

  function recipients({ filters }: RawLog): readonly Recipient[] {
    if (filters.length === 1) return byFilter.get(filters[0] as string) ?? [];
    return [...new Set(filters.flatMap((id) => byFilter.get(id) ?? []))].sort((a, b) => a.order - b.order);
  }

  return function* deliver(logs, undecoded) {
    let part: Delivery[] = [];
    let blockStart = 0;
    let highestId = "";
    for (const [index, log] of logs.entries()) {
      if (log.block !== logs[blockStart]?.block) blockStart = index;
      let id = eventId(log);
      // Some nodes give two logs of one transaction the same index.
      if (index > blockStart && id <= highestId) id = `${highestId}-${pad(index - blockStart, 6)}`;
      else highestId = id;

      const before = part.length;
      let failure: Undecoded | undefined;
      for (const { subscription, filter, decode, ambiguous } of recipients(log)) {
        if (log.block < (filter.startBlock ?? 0) || log.block > (filter.endBlock ?? log.block)) continue;
        // An anonymous event has no selector, so a log that another event claims by its selector is that one's.
        const args = decode(log);
        const isOtherEvent =
          (typeof args === "string" || subscription.event.anonymous) &&
          ambiguous.some(
            (other) => (typeof args === "string" || !other.anonymous) && typeof other.decode(log) !== "string",
          );
        if (isOtherEvent) continue;
        if (typeof args === "string") failure ??= { log, blockStart, subscription, reason: args };
        else part.push({ log, blockStart, subscription, event: toEvent(log, subscription, args, id) });
      }
      if (failure && part.length === before) undecoded.push(failure);

      if (part.length < LOGS_PER_PART) continue;
      yield part;
      part = [];
    }
    yield part;
  };
}

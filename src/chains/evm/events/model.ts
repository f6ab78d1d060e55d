// What the parts of an EVM events source hand to each other.
import type { AbiEvent, Address, Hex } from "viem";

/** A log as it is stored. Addresses and hashes are in lower case. */
export interface RawLog {
  /** Filled in by the engine: the block, and the log's place among the stored logs of that block. */
  key: number;
  block: number;
  blockHash: Hex;
  /** The block's, in Unix seconds. */
  timestamp: number;
  /** As the node gave it. Some nodes repeat it within a block, or count it for each transaction. */
  logIndex: number;
  transactionIndex: number;
  transactionHash: Hex;
  address: Address;
  topics: Hex[];
  data: Hex;
  /** The ids of the filters that it matched when it was fetched. A replay needs no list of a factory's children. */
  filters: string[];
  /** The further fields that a contract asked for, as the node gave them. */
  included: Partial<Record<keyof Include, Record<string, unknown>>> | null;
}

/** Fields beyond the log's own, by their names in viem. */
export interface Include {
  block: readonly string[];
  transaction: readonly string[];
  receipt: readonly string[];
}

/** The contracts that an event of other contracts has announced. */
export interface Children {
  /** Finds the announcements. Its own `addresses` may be the children of a further factory. */
  filter: LogFilter;
  event: AbiEvent;
  /** Paths into the event's arguments, each to an address or an array of them. */
  parameters: readonly string[];
}

/** What to fetch. Coverage is kept under its id. */
export interface LogFilter {
  /** A short hash of all else but the blocks, so that a longer history is noticed as missing. */
  id: string;
  /** Null for any contract. */
  addresses: readonly Address[] | Children | null;
  /** For each place, the topics allowed there, or null for any. */
  topics: readonly (readonly Hex[] | null)[];
  include: Include | null;
  /** Null for the deployment. */
  startBlock: number | null;
  endBlock: number | null;
}

/** One event of one contract in the config. It gets each log that lists one of its filters and lies within its blocks. */
export interface Subscription {
  /** Such as `Token:Transfer`. */
  name: string;
  contract: string;
  event: AbiEvent;
  /** Several where an address that is added to a list must fetch only its own logs. */
  filters: readonly LogFilter[];
}

import type { LogOptions } from "./logs/options.ts";
import type { BlockRange } from "./spec.ts";

/** How one node departs from a perfect archive node. Everything can be switched while it runs. */
export interface NodeOptions extends LogOptions {
  /** The least time from a request's arrival to its reply. */
  latencyMs?: number;
  /** Added to the wall clock, which the head follows. */
  clockOffsetSeconds?: number;
  /** The head stops at this Unix time. */
  frozenAt?: number;
  /** The head is this many blocks behind the chain's. */
  lagBlocks?: number;
  /** Each request sees a head up to this many blocks old, so it can step backwards. */
  headJitterBlocks?: number;
  /** The newest blocks have a header but no state yet, and calls there give `0x`. */
  stateLagBlocks?: number;
  /** Headers give their time in milliseconds. */
  millisecondTimestamps?: boolean;
  /** From this block on, the chain has been replaced by a branch whose integers are half a percent lower. */
  reorgedFrom?: number;
  /** Asked for by number, this block is one of an abandoned branch, with lower integers and perhaps another time. */
  stray?: { block: number; shiftSeconds?: number };
  /** No `parentHash` is the `hash` of any block. */
  unlinkedHashes?: boolean;
  /** A block hash in place of a number (EIP-1898) is refused, or taken to mean the head. */
  callsByHash?: "refused" | "ignored";
  /** A plain call's revert data comes as its result, as from old geth and Ganache. */
  revertsAsResults?: boolean;
  /** A call with a longer result fails: in Erigon's words, in words that no client can know, or with HTTP 502. */
  resultLimit?: { bytes: number; style: "erigon" | "unheard-of" | "http-502" | "reverted" | "null" };
  /** A call without a target is refused, as on zkSync. */
  noCreationCalls?: boolean;
  /** Reading state fails at every block whose number is a multiple of this. */
  prunedEvery?: number;
  /** The `finalized` and `safe` tags fail in one of two wordings, or stop at a block. */
  finality?: "unknown-block" | "not-found" | { stalledAt: number };
  /** What `eth_chainId` reports. */
  chainId?: number;
  omitMilliTimestamp?: boolean;

  down?: Outage;
  /** Every item of a batch counts as a call. The allowance comes back evenly, or with `window` all at once each second. */
  rateLimit?: { callsPerSecond: number; style: RateLimitStyle; window?: boolean };
  batchCap?: { size: number; style: BatchCapStyle };
  /** These answer -32005 "limit exceeded", though no waiting helps. */
  disabledMethods?: string[];
  /** These answer that the method does not exist. */
  missingMethods?: string[];
  /** Items after the reply has passed this size fail with -32003 "response too large". */
  maxResponseBytes?: number;
  /** Items of a batch beyond this many fail with -32002 "request timed out". */
  timeoutAfterItems?: number;
  /** A multicall with more sub-calls fails with "execution aborted (timeout = 5s)". */
  timeoutAfterSubCalls?: number;
  /** 50 million by default. */
  gasCap?: number;
  /** Each item of a reply is followed by this many spaces. */
  paddingBytes?: number;
  shuffleReplies?: boolean;
  stringIds?: boolean;

  /** A negative block counts back from the head: -128 is a full node. "unheard-of" is a wording that no client can know. */
  prunedBelow?: { block: number; style: PrunedStyle | "unheard-of" };
  /** Reading state there fails; "http-500" and "hang" take the rest of the request with them. */
  brokenBlocks?: (BlockRange & { style: "missing-trie-node" | "http-500" | "hang" })[];
  /** State is read at the head, whichever block is asked for. */
  answersFromLatest?: boolean;
  /** Inside a call, `block.timestamp` is the head's. */
  latestTimestampInCalls?: boolean;
  /** Inside a call, `block.timestamp` is off by this much. */
  timestampSkewSeconds?: number;
  /** Inside a call, `block.number` is the parent chain's, and ArbSys has the true one. */
  l1BlockNumbers?: boolean;
  /** Integers are half a percent low, everywhere or in a range, and nothing else gives it away. */
  lying?: boolean | BlockRange;
  /** The same, but only through the multicall contract: other code stands at its address. */
  multicallLies?: boolean;

  /** The share, from 0 to 1, of requests or items that meet each passing fault. */
  flaky?: Partial<Record<FlakyKind, number>>;
  /** Works out each answer a second time without faults, for the statistics. */
  countsAlteredAnswers?: boolean;
  /** Seeds flakiness, jitter and shuffling. By default the chain's seed. */
  seed?: number;
}

export type Outage =
  | "http-503"
  /** The body repeats the full URL, secret included. */
  | "http-401"
  | "http-402"
  | "monthly-quota"
  | "hang"
  | "drop"
  | "redirect";

export type RateLimitStyle = "http-429" | "http-429-retry-after" | "per-item-429" | "code-32007";

export type BatchCapStyle = "erigon" | "geth" | "drpc" | "op" | "http-413";

export type PrunedStyle =
  | "missing-trie-node"
  | "state-not-available"
  | "state-pruned"
  | "reth"
  | "header-not-found"
  /** Code 4444. Headers are gone too. */
  | "history-unavailable"
  /** The two disguises, under which code reads `0x` and balances zero. */
  | "execution-reverted"
  | "empty-result";

export type FlakyKind =
  // Of whole requests:
  | "http503"
  | "http429"
  | "truncatedJson"
  // Of the items in a batch:
  | "missingItem"
  | "mutated"
  // Of headers:
  | "nullHeader"
  // Of state reads:
  | "headerNotFound"
  | "missingTrieNode"
  // Of `eth_getCode`:
  | "emptyCode"
  // Of `eth_getLogs`:
  | "emptyLogs"
  // Of `eth_call`:
  | "emptyResult"
  // Of headers and multicalls, the answers that can show which block they came from:
  | "wrongBlock";

export interface NodeStats {
  requests: number;
  /** Turned away whole: by an outage, a batch cap or an HTTP error. */
  refusedRequests: number;
  /** Every JSON-RPC item received, refused or not. */
  calls: number;
  /** Those of refused requests, and those turned away singly by a limit. */
  refusedCalls: number;
  /** Those of which any call was refused. */
  hinderedRequests: number;
  /** Those that a node without faults would have answered otherwise. Needs `countsAlteredAnswers`. */
  alteredAnswers: number;
  callsByMethod: Record<string, number>;
  /** Run inside `aggregate3`. */
  subCalls: number;
  largestBatch: number;
  maxInFlight: number;
}

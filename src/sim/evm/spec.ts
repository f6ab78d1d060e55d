import type { ActivitySpec } from "./logs/spec.ts";

/** What a simulated chain is. Plain JSON; times are Unix seconds. Equal specs give equal chains. */
export interface ChainSpec {
  chainId: number;
  seed?: number;
  /** Adjusts the chain id's usual timeline, or replaces it if `genesis` or `eras` is given. */
  timeline?: TimelineSpec;
  /** The contracts that exist, and the calls they answer. */
  series: SimSeries[];
  /** By series id. Series that make the same call share their overrides. */
  overrides?: Record<string, SeriesOverride>;
  /** Further contracts, and further calls on those above. */
  contracts?: SimContract[];
  /** Where Multicall3 is deployed; null for never. The real block where known, otherwise 0. */
  multicallBlock?: number | null;
  /** Recorded blocks that the timeline passes through exactly. */
  anchors?: Anchor[];
  /** Heights that have no block, like Filecoin's null rounds. */
  emptyHeights?: number[];
  /** Transactions with logs, and the contracts that they change. */
  activity?: ActivitySpec;
}

export interface SimSeries {
  id: string;
  address: string;
  /** Such as "function balanceOf(address) view returns (uint256)". See `account.ts` for balances and slots. */
  call: string;
  /** Large integers as decimal strings. */
  args?: readonly unknown[] | undefined;
  decimals?: number | undefined;
  /**
   * A contract is deployed at the least start block of its series.
   * With none, it is deployed two to six weeks before 2026-12-01.
   */
  startBlock?: number | undefined;
}

export interface SeriesOverride {
  /** Moves the deployment of the series' whole contract. */
  deployBlock?: number;
  /** With a reason the revert carries `Error(string)`; without, no data. */
  reverts?: (BlockRange & { reason?: string })[];
  /** The call succeeds, with too few bytes to decode. */
  undecodable?: BlockRange[];
  gas?: number;
  /** Each holds until the next. A lone integer fills every output. */
  readings?: [block: number, raw: string | string[]][];
}

export interface SimContract {
  address: string;
  /** By default where its series put it, or 0 if it has none. */
  deployBlock?: number;
  /** Calldata to return data, both in hex. */
  answers?: Record<string, string>;
  /** Where it has been destroyed, and not yet deployed again. */
  destroyed?: BlockRange[];
  /** It answers calls without having code. */
  precompile?: boolean;
}

export interface TimelineSpec {
  /** Fixes the time of one block, by default block 0. */
  genesis?: { time: number; block?: number };
  /** In order. The first reaches back to block 0. */
  eras?: Era[];
  /** A missed slot delays every later block by one block time. */
  missedSlotShare?: number;
  /** A late block delays every later block by an irregular number of milliseconds. */
  lateBlocks?: { perHour: number; meanDelayMs: number };
  /** The `count` blocks after `block` come `blockMs` apart; by default all at once. */
  bursts?: { block: number; count: number; blockMs?: number }[];
  /** The chain stands still for this long after `block`. */
  halts?: { block: number; seconds: number }[];
}

export interface Era {
  firstBlock: number;
  blockMs: number;
  /** Fixes the time of the first block. */
  startTime?: number;
}

export type Anchor = [block: number, time: number];

/** Inclusive; without `to`, it never ends. */
export interface BlockRange {
  from: number;
  to?: number;
}

export function covers({ from, to = Infinity }: BlockRange, block: number): boolean {
  return from <= block && block <= to;
}

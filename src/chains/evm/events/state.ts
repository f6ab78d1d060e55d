import type { Address } from "viem";
import { type Range, union } from "../../../core/ranges.ts";
import type { StreamStep } from "../../../sync/stream/definition.ts";
import type { StreamState } from "../../../sync/stream/state.ts";
import type { Reconciliation } from "./checks/report.ts";
import type { RawLog } from "./model.ts";

/** How to read blocks, where the usual way is not to be trusted. */
export interface ReadVia {
  /** The name of the one endpoint to ask. */
  endpoint?: string;
  /** Take the logs from the blocks' receipts, and not from `eth_getLogs`. */
  receipts?: boolean;
}

export interface Repair extends ReadVia {
  range: Range;
}

/**
 * Final ranges are read side by side, and nothing links one to the next. Those that follow the block `after` are of one
 * branch if the chain still has this later block, whose hash was taken before any of them was read.
 */
export interface Unconfirmed {
  after: number;
  block: number;
  hash: string | null;
}

export interface EventsState extends StreamState {
  /** The first block of each contract that has no `startBlock`. */
  deployments: Record<Address, number>;
  /** By block, the times that tell where the series begin and end. */
  blockTimes: Record<number, number>;
  /** The node's newest block. With `finality` or an `endBlock`, `head` is an earlier one. */
  chainHead: number | null;
  unconfirmed: Unconfirmed | null;
  /** Blocks that the usual way of reading got wrong, newest repair first. They stay, so that no reread undoes one. */
  repairs: Repair[];
  reconciliation: Reconciliation | null;
}

export type EventsStep = StreamStep<RawLog, EventsState>;

export const INITIAL_STATE: Omit<EventsState, keyof StreamState> = {
  deployments: {},
  blockTimes: {},
  chainHead: null,
  unconfirmed: null,
  repairs: [],
  reconciliation: null,
};

const MAX_REPAIRS = 200;

/** The changes to the state that have the engine read a range again in this way, store it, and rebuild the tables. */
export function withRepair(state: EventsState, repair: Repair): Pick<EventsState, "rereads" | "repairs"> {
  return { rereads: union(state.rereads, [repair.range]), repairs: [repair, ...state.repairs].slice(0, MAX_REPAIRS) };
}

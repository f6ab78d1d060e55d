// One call of eth_getLogs: the logs that it gives, within the memory that they may take, or why it was refused.
import { numberToHex } from "viem";
import { Fault } from "../../../net/fault.ts";
import type { RpcClient } from "../rpc/client.ts";
import { MAX_STREAMED_BYTES } from "./blocks.ts";
import type { RawLog } from "./model.ts";
import { logParser } from "./parse-log.ts";
import type { Query } from "./queries.ts";
import { type Refusal, readRefusal } from "./refusal.ts";

/** The blocks hold more logs than there is room for, or take too many calls. Fewer are to be read at once. */
export class TooMuchError extends Error {
  override name = "TooMuchError";
  /** The block whose logs there was no room for, if that is the cause. */
  readonly block: number | null;

  constructor(block: number | null) {
    super(block === null ? "The blocks take too many calls." : `Block ${block} has more logs than fit into memory.`);
    this.block = block;
  }
}

/** What a log takes in memory, apart from its data. */
export const BYTES_PER_LOG = 500;

export const bytesOf = ({ data }: RawLog): number => BYTES_PER_LOG + data.length;

/** An answer. Logs that are marked as removed count towards its length only. */
export interface List {
  logs: RawLog[];
  length: number;
}

export type Refused = Refusal & { fault: Fault };

interface CallOptions {
  /** The endpoint has answered a query of this size before. */
  isKnown: boolean;
  /** It gets a request to itself. */
  alone: boolean;
  /** The memory that its logs may take, which other calls use up meanwhile. */
  room(): number;
}

export function callForLogs(
  node: RpcClient,
  query: Query,
  { isKnown, alone, room }: CallOptions,
): Promise<List | Refused> {
  const { from, to, lists } = query;
  const [address, ...topics] = lists.map((list) => (list?.length === 1 ? list[0] : list));
  const parse = logParser();
  let [bytes, overflow] = [0, null as number | null];

  const keep = (given: Record<string, unknown>): RawLog | null => {
    if (given?.removed === true) return null;
    const log = parse(given);
    if (log.block < from || log.block > to) throw new Fault("flaky", `it gave a log of block ${log.block}`);
    bytes += bytesOf(log);
    if (bytes <= room()) return log;
    overflow = log.block;
    throw new Fault("oversized", "the reply is too large");
  };
  let unknownFaults = 0;

  return node.call<List | Refused>({
    method: "eth_getLogs",
    params: [
      {
        fromBlock: numberToHex(from),
        toBlock: numberToHex(to),
        address: address ?? undefined,
        topics: topics.slice(0, topics.findLastIndex(Boolean) + 1),
      },
    ],
    purpose: `eth_getLogs for blocks ${from} to ${to}`,
    alone: alone ? { maxBytes: MAX_STREAMED_BYTES, keep } : undefined,
    accept: (result) => {
      const { taken, rest } = (alone ? result : { taken: [], rest: result }) as {
        taken: List["logs"];
        rest: unknown;
      };
      if (!Array.isArray(rest)) throw new Fault("flaky", "the answer is no list of logs");
      try {
        const all = [...taken, ...rest.map(keep)];
        return { logs: all.filter((log) => log !== null), length: all.length };
      } catch (error) {
        throw overflow === null ? error : new TooMuchError(overflow);
      } finally {
        bytes = 0;
      }
    },
    recover(fault) {
      bytes = 0;
      if (overflow !== null) throw new TooMuchError(overflow);
      const refusal = readRefusal(fault);
      // Of a size that has been answered before, an error in unknown words may well pass.
      if (!refusal || (refusal.of === "unknown" && isKnown && unknownFaults++ === 0)) return undefined;
      return { ...refusal, fault };
    },
  });
}

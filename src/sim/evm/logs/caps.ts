/** How nodes and providers refuse an `eth_getLogs` that asks for too much. */
import { textReply } from "../../kind.ts";
import { envelope, hex, RequestFailure, type RpcError } from "../rpc.ts";

const UNHEARD_OF = { code: -32077, message: "the shard has left the building" };

const invalid = (message: string): RpcError => ({ code: -32602, message });
const failed = (message: string): RpcError => ({ code: -32000, message });
const limited = (message: string): RpcError => ({ code: -32005, message });

function fail(reply: RequestFailure["reply"]): never {
  throw new RequestFailure(reply);
}

/** Each takes the cap, and the count and the first of the blocks asked for. */
export const RANGE_CAPS = {
  geth: (cap) => invalid(`exceed maximum block range ${cap}`),
  bsc: (cap) => failed(`exceed maximum block range: ${cap}`),
  reth: (cap) => invalid(`query exceeds max block range ${cap}`),
  erigon: () => failed("query block range exceeds server limit"),
  besu: () => limited("Requested range exceeds maximum RPC range limit"),
  infura: (cap, asked) => invalid(`range ${asked} exceeds limit of ${cap}`),
  alchemy: (cap, _, from) => invalid(`this block range should work: [${hex(from)}, ${hex(from + cap - 1)}]`),
  quicknode: (cap) =>
    fail({
      status: 413,
      body: envelope(null, { code: -32614, message: `eth_getLogs is limited to a ${cap.toLocaleString("en")} range` }),
    }),
  sei: (cap, asked) => failed(`block range too large (${asked}), maximum allowed is ${cap} blocks`),
  "in-data": (cap) => ({ ...invalid("invalid params"), data: `query exceeds max block range ${cap}` }),
  "unheard-of": () => UNHEARD_OF,
} satisfies Record<string, (cap: number, asked: number, from: number) => RpcError>;

/** Each takes the cap, and a range that would fit it. */
export const RESULT_CAPS = {
  /** Waived for a single block. */
  reth: (cap, from, to) => invalid(`query exceeds max results ${cap}, retry with the range ${from}-${to}`),
  "reth-size": () => ({ code: -32008, message: "Response is too big" }),
  erigon: () => failed("query returns too many logs"),
  nethermind: () => limited("Too many logs requested"),
  infura: (cap, from, to) =>
    limited(`query returned more than ${cap} results. Try with this block range [${hex(from)}, ${hex(to)}].`),
  "infura-timeout": () => limited("query timeout exceeded"),
  alchemy: (_, from, to) =>
    invalid(`Log response size exceeded. this block range should work: [${hex(from)}, ${hex(to)}]`),
  "alchemy-backwards": (_, from) =>
    invalid(`Log response size exceeded. this block range should work: [${hex(from)}, ${hex(Math.max(0, from - 9))}]`),
  tenderly: (_, from, to) => ({
    ...invalid("invalid params"),
    data: `Try with this block range [${hex(from)}, ${hex(to)}].`,
  }),
  arbitrum: (cap) => failed(`logs matched by query exceeds limit of ${cap}`),
  "http-502": () => fail(textReply(502, "Bad Gateway")),
  "unheard-of": () => UNHEARD_OF,
} satisfies Record<string, (cap: number, from: number, to: number) => RpcError>;

/** These cap the addresses, and the values in each place of the topics. */
export const ADDRESS_CAPS = {
  geth: () => failed("exceed max addresses or topics per search position"),
  infura: (cap) => invalid(`Too many filters. The current limit is ${cap}`),
  "http-413": () => fail(textReply(413, "Request Entity Too Large")),
  "unheard-of": () => UNHEARD_OF,
} satisfies Record<string, (cap: number) => RpcError>;

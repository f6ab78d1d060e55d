import { chunk, range } from "es-toolkit";
import { numberToHex } from "viem";
import { type Call, RpcClient } from "../../src/chains/evm/rpc/client.ts";
import type { Endpoint } from "../../src/chains/evm/rpc/endpoint.ts";
import { fill, type Outcome } from "../../src/chains/evm/state/fill.ts";
import { Sampler } from "../../src/chains/evm/state/sampler.ts";
import { readSettings } from "../../src/core/settings.ts";
import { HOUR } from "../../src/core/time.ts";
import { evm } from "../../src/index.ts";
import { word } from "../../src/sim/evm/abi.ts";
import { reconcile } from "../../src/sync/grid/config-change.ts";
import type { PointTable } from "../../src/sync/grid/point-table.ts";
import { blocksOf, type DrawnChain } from "./chain-families.ts";

/** Fixed, so that a seed always draws the same chain. */
const END = Date.parse("2027-01-01") / 1000;
const POINTS_PER_STEP = 4_000;
/** Six requests of 30 calls, and two more that wait. */
const CALLS = { perRoundTrip: 180, underWay: 240 };

/** A client whose node is a function. It answers in rounds, so that waits can be counted instead of timed. */
class RoundsClient extends RpcClient {
  calls = 0;
  roundTrips = 0;
  readonly #waiting: (() => void)[] = [];
  readonly #answer: (call: Call<unknown>) => unknown;

  constructor(answer: (call: Call<unknown>) => unknown) {
    super(["http://127.0.0.1/"], 1, { settings: readSettings({}), log: console, redact: String });
    this.#answer = answer;
  }

  override get capacity(): number {
    return CALLS.underWay;
  }

  override async call<T>(call: Call<T>): Promise<T> {
    this.calls++;
    if (this.#waiting.length === 0) setImmediate(() => this.#reply());
    await new Promise<void>((resolve) => this.#waiting.push(resolve));
    return call.accept(this.#answer(call), this.endpoints[0] as Endpoint);
  }

  #reply(): void {
    this.roundTrips++;
    for (const resolve of this.#waiting.splice(0, CALLS.perRoundTrip)) resolve();
    if (this.#waiting.length > 0) setImmediate(() => this.#reply());
  }
}

/**
 * Samples the chain's last hours with the real sampler, and throws unless each point is at the right block.
 * `busyShare` is how full the requests were.
 */
export async function searchCost(chain: DrawnChain, hours: number) {
  const { millisOf, timeOf, head } = blocksOf(chain, END - (hours + 1) * HOUR - 1, END);
  const { minBlockSpacing, millisecondsFrom = Number.POSITIVE_INFINITY } = chain;
  const hashOf = (block: number) => `0x${word(block + 1)}`;
  const rpc = new RoundsClient(({ method, params, block = Number(params[0]) }) => {
    const time = timeOf(block);
    // A multicall's answer: its block and its time.
    if (method === "eth_call") return `0x${[32, 2, 64, 192, 1, 64, 32, block, 1, 64, 32, time].map(word).join("")}`;
    const mixHash = `0x${word(time >= millisecondsFrom ? millisOf(block) % 1000 : 0)}`;
    const hashes = { hash: hashOf(block), parentHash: hashOf(block - 1) };
    return { number: numberToHex(block), timestamp: numberToHex(time), mixHash, ...hashes };
  });
  // The series has not begun, so the multicall holds nothing else.
  const call = "x() returns (uint256)";
  const series = [{ id: "x", address: `0x${"1".repeat(40)}` as const, call, decimals: 0, startBlock: head }];
  const source = evm({ id: "chain", chainId: 1, rpcUrlsVar: "URLS", series, minBlockSpacing });

  const stored: { block: number; time: number }[] = [];
  const commit = async (outcomes: Outcome[]) => {
    for (const outcome of outcomes) {
      const block = outcome.kind === "read" ? outcome.point.block : Number.NaN;
      const isRight = block >= 0 && timeOf(block) <= outcome.ts && timeOf(block + 1) > outcome.ts;
      if (!isRight) throw new Error(`The point at ${outcome.ts} is wrong.`, { cause: outcome });
      stored.push({ block, time: timeOf(block) });
    }
  };
  const table = { at: async () => [], around: async () => stored.slice(-2) } as unknown as PointTable;
  const all = range(hours).map((ago) => END - (ago + 1) * HOUR);
  for (const times of [all.slice(0, 1), ...chunk(all.slice(1), POINTS_PER_STEP)]) {
    const sampler = new Sampler(rpc, source, reconcile(null, source, 0), {
      block: head,
      time: timeOf(head),
      horizon: END,
    });
    sampler.know([{ block: 0, time: timeOf(0) }]);
    const limits = { pointsPerCommit: 400, untilMs: Number.POSITIVE_INFINITY };
    await fill({ rpc, sampler, table, interval: HOUR, times, rereads: [], commit, ...limits });
  }
  return { callsPerPoint: rpc.calls / stored.length, busyShare: rpc.calls / (rpc.roundTrips * CALLS.perRoundTrip) };
}

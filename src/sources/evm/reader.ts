import { chunk, partition } from "es-toolkit";
import type { Address } from "viem";
import type { Reading, Readings } from "../../engine/grid/reading.ts";
import type { Answer, Bundle, Caller } from "./caller.ts";
import { hasCode } from "./chain.ts";
import type { ContractCall } from "./multicall.ts";
import { revertReading } from "./output.ts";
import type { RpcClient } from "./rpc/client.ts";
import type { EvmSeries } from "./series.ts";

/** One call, and the series that take an output of it. */
interface Wanted extends ContractCall {
  id: string;
  series: EvmSeries[];
}

type Part = Bundle & { calls: readonly Wanted[] };

/** Finishes a read: runs whatever calls are left, and settles the doubtful answers. */
export type OpenRead = () => Promise<Readings>;

/** Leaves each call 250,000 of the usual 50 million gas, and keeps a batch of requests under 2 MB. */
const CALLS_PER_MULTICALL = 200;

/** Turns series into as few multicalls as is safe, and their answers into readings. */
export class Reader {
  readonly #rpc: RpcClient;
  readonly #caller: Caller;
  readonly #plans = new Map<string, Part[]>();
  /** Calls that failed without data even alone. They may burn all the gas, so they are kept from the others. */
  readonly #suspects = new Set<string>();
  readonly #noCodeUpTo = new Map<Address, number>();

  constructor(rpc: RpcClient, caller: Caller) {
    this.#rpc = rpc;
    this.#caller = caller;
  }

  /** Runs only the first multicall, which is enough to learn the block's time. */
  async open(block: number, series: readonly EvmSeries[]): Promise<OpenRead> {
    const parts = this.#plan(series);
    const first = await this.#caller.run(block, parts[0] as Part);
    return async () => {
      const readings: Readings = {};
      await Promise.all(
        parts.map(async (part, index) => {
          const answers = index === 0 ? first : await this.#caller.run(block, part);
          await this.#record(readings, block, part.calls, answers);
        }),
      );
      return readings;
    };
  }

  async read(block: number, series: readonly EvmSeries[]): Promise<Readings> {
    return (await this.open(block, series))();
  }

  #plan(series: readonly EvmSeries[]): Part[] {
    const name = series.map(({ key }) => key).join("");
    const known = this.#plans.get(name);
    if (known) return known;

    const byCall = Map.groupBy(series, ({ request }) => request.target + request.data);
    const wanted = [...byCall].map(([id, series]): Wanted => ({ id, ...(series[0] as EvmSeries).request, series }));
    const [apart, together] = partition(
      wanted,
      ({ id, series }) => this.#suspects.has(id) || series.some(({ request }) => request.mayWrite),
    );
    const groups = [...chunk(together, CALLS_PER_MULTICALL), ...apart.map((call) => [call])];
    const parts = (groups.length > 0 ? groups : [[]]).map((calls) => ({ ...this.#caller.bundle(calls), calls }));
    this.#plans.set(name, parts);
    return parts;
  }

  async #record(
    readings: Readings,
    block: number,
    calls: readonly Wanted[],
    answers: readonly Answer[],
  ): Promise<void> {
    const doubts: Promise<void>[] = [];
    calls.forEach((call, index) => {
      const answer = answers[index] as Answer;
      if (answer.kind === "starved" || answer.kind === "silent") {
        doubts.push(
          this.#settle(block, call, answer).then((settled) => this.#record(readings, block, [call], settled)),
        );
        return;
      }
      this.#noteSuspicion(call, answer.kind === "reverted" && answer.data === "0x");
      for (const series of call.series) readings[series.key] = readingOf(series, answer);
    });
    await Promise.all(doubts);
  }

  async #settle(block: number, call: Wanted, { kind }: Answer): Promise<Answer[]> {
    if (kind === "starved") return this.#caller.run(block, this.#caller.bundle([call]));
    const noCodeUpTo = () => this.#noCodeUpTo.get(call.target) ?? -1;
    if (block > noCodeUpTo() && (await hasCode(this.#rpc, call.target, block)))
      return [{ kind: "returned", data: "0x" }];
    this.#noCodeUpTo.set(call.target, Math.max(block, noCodeUpTo()));
    return [{ kind: "no-code" }];
  }

  #noteSuspicion({ id }: Wanted, suspect: boolean): void {
    if (suspect === (this.#suspects.size > 0 && this.#suspects.has(id))) return;
    if (suspect) this.#suspects.add(id);
    else this.#suspects.delete(id);
    this.#plans.clear();
  }
}

function readingOf(series: EvmSeries, answer: Exclude<Answer, { kind: "starved" | "silent" }>): Reading {
  switch (answer.kind) {
    case "returned":
      return series.decode(answer.data);
    case "reverted":
      return revertReading(answer.data);
    case "no-code":
      return "no-code";
  }
}

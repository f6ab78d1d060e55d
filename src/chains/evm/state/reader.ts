import { chunk, memoize, partition } from "es-toolkit";
import { size } from "viem";
import type { Reading, Readings } from "../../../sync/grid/reading.ts";
import type { Answer } from "../calls/answer.ts";
import { type ContractCall, fitsMulticall } from "../calls/multicall.ts";
import type { Bundle, Caller } from "./caller.ts";
import { revertReading } from "./output.ts";
import type { EvmSeries } from "./series.ts";

/** One call, and the series that take an output of it. */
interface SharedCall extends ContractCall {
  id: string;
  series: EvmSeries[];
}

type Part = Bundle & { calls: readonly SharedCall[] };

/** The multicalls of a read, and the balances and slots that take a request each. */
interface Plan {
  parts: Part[];
  direct: SharedCall[];
}

/** Finishes a read: runs whatever calls are left, and finds out why calls failed without data. */
export type OpenRead = () => Promise<Readings>;

export const OUT_OF_GAS: Reading = "reverted:out of gas";

/** Leaves each call 250,000 of the usual 50 million gas, and keeps a batch of requests under 2 MB. */
const CALLS_PER_MULTICALL = 200;

/** Every account has a balance, so any other answer speaks of the multicall contract. */
function isConclusive({ reads }: ContractCall, answer: Answer): boolean {
  if (reads) return answer.kind === "returned" && size(answer.data) === 32;
  return answer.kind !== "unexplained" && answer.kind !== "out-of-gas";
}

/** Turns series into as few multicalls as is safe, and their answers into readings. */
export class Reader {
  readonly #caller: Caller;
  readonly #plans = new Map<string, Plan>();
  /** Calls that need so much gas that they are kept from the others. */
  readonly #gasHeavy = new Set<string>();
  /** A call that reverts tends to do so alike for months, and decoding the reason is slow. */
  readonly #revertReading = memoize(revertReading);

  constructor(caller: Caller) {
    this.#caller = caller;
  }

  /** Runs only the first multicall, which is enough to learn the block's time. */
  async open(block: number, series: readonly EvmSeries[]): Promise<OpenRead> {
    const { parts, direct } = this.#plan(series);
    const first = await this.#caller.run(block, parts[0] as Part);
    return async () => {
      const readings: Readings = {};
      await Promise.all([
        ...parts.map(async (part, index) => {
          const answers = index === 0 ? first : await this.#caller.run(block, part);
          await this.#record(readings, block, part.calls, answers);
        }),
        ...direct.map(async (call) => this.#keep(readings, call, await this.#caller.readAccount(block, call))),
      ]);
      return readings;
    };
  }

  async read(block: number, series: readonly EvmSeries[]): Promise<Readings> {
    return (await this.open(block, series))();
  }

  #plan(series: readonly EvmSeries[]): Plan {
    const name = series.map(({ key }) => key).join("");
    const known = this.#plans.get(name);
    if (known) return known;

    const byCall = Map.groupBy(series, ({ request }) => request.target + request.data);
    const wanted = [...byCall].map(([id, series]): SharedCall => ({ id, ...(series[0] as EvmSeries).request, series }));
    const [relayed, direct] = partition(wanted, fitsMulticall);
    const [apart, together] = partition(
      relayed,
      ({ id, series }) => this.#gasHeavy.has(id) || series.some(({ request }) => request.mayWrite),
    );
    const groups = [...chunk(together, CALLS_PER_MULTICALL), ...apart.map((call) => [call])];
    const parts = (groups.length > 0 ? groups : [[]]).map((calls) => ({ ...this.#caller.bundle(calls), calls }));
    this.#plans.set(name, { parts, direct });
    return { parts, direct };
  }

  async #record(
    readings: Readings,
    block: number,
    calls: readonly SharedCall[],
    answers: readonly Answer[],
  ): Promise<void> {
    const retries: Promise<void>[] = [];
    calls.forEach((call, index) => {
      const answer = answers[index] as Answer;
      if (isConclusive(call, answer)) this.#keep(readings, call, answer);
      else retries.push(this.#explain(block, call, answer).then((found) => this.#keep(readings, call, found)));
    });
    await Promise.all(retries);
  }

  #keep(readings: Readings, { series }: SharedCall, answer: Answer): void {
    for (const one of series) readings[one.key] = this.#toReading(one, answer);
  }

  async #explain(block: number, call: SharedCall, failed: Answer): Promise<Answer> {
    if (call.reads) return this.#caller.readAccount(block, call);
    const answer = failed.kind === "unexplained" ? await this.#caller.explain(block, call) : failed;
    if (answer.kind !== "out-of-gas") return answer;
    if (!this.#gasHeavy.has(call.id)) this.#plans.clear();
    this.#gasHeavy.add(call.id);
    return this.#caller.runWithAllGas(block, call);
  }

  #toReading(series: EvmSeries, answer: Answer): Reading {
    if (answer.kind === "returned") return series.decode(answer.data);
    if (answer.kind === "reverted") return this.#revertReading(answer.data);
    return answer.kind === "no-code" ? "no-code" : OUT_OF_GAS;
  }
}

import { chunk, memoize, partition } from "es-toolkit";
import type { Reading, Readings } from "../../../sync/grid/reading.ts";
import type { Answer, Bundle, Caller } from "./caller.ts";
import type { ContractCall } from "./multicall.ts";
import { revertReading } from "./output.ts";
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
  readonly #caller: Caller;
  readonly #plans = new Map<string, Part[]>();
  /** Calls that need so much gas that they are kept from the others. */
  readonly #hungry = new Set<string>();
  /** A call that reverts tends to do so alike for months, and decoding the reason is slow. */
  readonly #revertReading = memoize(revertReading);

  constructor(caller: Caller) {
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
      ({ id, series }) => this.#hungry.has(id) || series.some(({ request }) => request.mayWrite),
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
    const keep = ({ series }: Wanted, answer: Answer) => {
      for (const one of series) readings[one.key] = this.#readingOf(one, answer);
    };
    calls.forEach((call, index) => {
      const answer = answers[index] as Answer;
      if (answer.kind !== "unexplained" && answer.kind !== "out-of-gas") keep(call, answer);
      else doubts.push(this.#settle(block, call, answer).then((settled) => keep(call, settled)));
    });
    await Promise.all(doubts);
  }

  async #settle(block: number, call: Wanted, doubtful: Answer): Promise<Answer> {
    const answer = doubtful.kind === "unexplained" ? await this.#caller.explain(block, call) : doubtful;
    if (answer.kind !== "out-of-gas") return answer;
    if (!this.#hungry.has(call.id)) this.#plans.clear();
    this.#hungry.add(call.id);
    return this.#caller.runWithAllGas(block, call);
  }

  #readingOf(series: EvmSeries, answer: Answer): Reading {
    if (answer.kind === "returned") return series.decode(answer.data);
    if (answer.kind === "reverted") return this.#revertReading(answer.data);
    return answer.kind === "no-code" ? "no-code" : "reverted:out of gas";
  }
}

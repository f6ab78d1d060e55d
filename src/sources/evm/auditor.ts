import { sampleSize } from "es-toolkit";
import pLimit from "p-limit";
import type { Budget } from "../../engine/budget.ts";
import { messageOf } from "../../engine/errors.ts";
import type { Comparison } from "../../engine/grid/audit.ts";
import type { Point } from "../../engine/grid/point-table.ts";
import { type Reading, rawOf, statusOf } from "../../engine/grid/reading.ts";
import type { BlockTime } from "../../engine/grid/state.ts";
import type { Host } from "../../engine/source.ts";
import { isoTime } from "../../engine/time.ts";
import { Caller } from "./caller.ts";
import { Reader } from "./reader.ts";
import { RpcClient } from "./rpc/client.ts";
import { BudgetSpentError } from "./rpc/faults.ts";
import type { EvmSource } from "./source.ts";
import { Timeline } from "./timeline.ts";

/** What one endpoint makes of one stored point. `postponed` is not the endpoint's doing: the step ended first. */
type Opinion = { host: string } & (
  | { verdict: "agrees" | "postponed" }
  | { verdict: "differs" | "unchecked"; why: string }
);

/** Of two endpoints, at least one is not the one that a point was read from. */
const WITNESSES = 2;

const shown = (reading: Reading): string => rawOf(reading) ?? statusOf(reading);

/** Compares stored points with what the endpoints say now, asking each endpoint by itself. */
export class Auditor {
  readonly #source: EvmSource;
  readonly #host: Host;

  constructor(source: EvmSource, host: Host) {
    this.#source = source;
    // An endpoint that is down leaves points unchecked, and is not worth holding up the cycle for.
    this.#host = { ...host, settings: { ...host.settings, RPC_MAX_RETRIES: 1 } };
  }

  /** Leaves out the points that the budget did not reach. */
  async compare(points: readonly Point[], head: BlockTime, budget: Budget): Promise<Comparison[]> {
    const urls = sampleSize(this.#urls, Math.min(WITNESSES, this.#urls.length));
    const share = { ...budget, requests: Math.floor(budget.requests / urls.length) };
    const byEndpoint = await Promise.all(urls.map((url) => this.#ask(url, points, head, share)));
    return points.flatMap(({ ts }, index) => {
      const opinions = byEndpoint.map((own) => own[index] as Opinion);
      return opinions.some(({ verdict }) => verdict === "postponed") ? [] : [comparisonOf(ts, opinions)];
    });
  }

  get #urls(): string[] {
    return this.#source.rpcUrls(this.#host.env);
  }

  #ask(url: string, points: readonly Point[], head: BlockTime, budget: Budget): Promise<Opinion[]> {
    const { host } = new URL(url);
    const rpc = new RpcClient([url], this.#source.chainId, this.#host);
    // It knows no stored block, since those are what is in question.
    const timeline = new Timeline(this.#source.spacing);
    const caller = new Caller(rpc, this.#source, timeline, head);
    const witness = { caller, timeline, reader: new Reader(rpc, caller) };

    const opinionOf = async (point: Point): Promise<Opinion> => {
      try {
        const why = await this.#differenceAt(point, witness);
        return why ? { host, verdict: "differs", why } : { host, verdict: "agrees" };
      } catch (error) {
        if (error instanceof BudgetSpentError) return { host, verdict: "postponed" };
        return { host, verdict: "unchecked", why: this.#host.redact(messageOf(error)).slice(0, 200) };
      }
    };
    return rpc.within(budget, () => pLimit(rpc.capacity).map(points, opinionOf));
  }

  async #differenceAt(
    { ts, block, blockTime, readings }: Point,
    { caller, reader, timeline }: { caller: Caller; reader: Reader; timeline: Timeline },
  ): Promise<string | null> {
    const series = this.#source.series.filter(({ key }) => key in readings);
    const fresh = await reader.read(block, series);
    const header = await caller.header(block);
    if (header.time !== blockTime || header.time > ts) return `block ${block} is from ${isoTime(header.time)}`;

    if (!timeline.rulesOutSuccessor(header, ts)) {
      // An empty read tells the time, and is far lighter than a header.
      await reader.open(block + 1, []);
      if ((await caller.header(block + 1)).time <= ts) return `block ${block} is not the last before that time`;
    }

    const pairs = series.map(({ id, key }) => ({
      id,
      was: shown(readings[key] as Reading),
      is: shown(fresh[key] as Reading),
    }));
    const [first, ...more] = pairs.filter(({ was, is }) => was !== is);
    if (!first) return null;
    return `${first.id} is ${first.is}, not ${first.was}${more.length > 0 ? `, and ${more.length} more series differ` : ""}`;
  }
}

function comparisonOf(ts: number, opinions: readonly Opinion[]): Comparison {
  const disputes = opinions.flatMap((one) => (one.verdict === "differs" ? [`${one.host} says ${one.why}`] : []));
  const backing = opinions.flatMap((one) =>
    one.verdict === "agrees" ? [`${one.host} agrees with what is stored`] : [],
  );
  return {
    ts,
    checked: disputes.length + backing.length > 0,
    unchecked: opinions.flatMap((one) => (one.verdict === "unchecked" ? [`${isoTime(ts)}: ${one.why}`] : [])),
    difference: disputes.length > 0 ? `${[...disputes, ...backing].join("; ")}.` : null,
  };
}

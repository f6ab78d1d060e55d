import { sampleSize } from "es-toolkit";
import pLimit from "p-limit";
import { BudgetSpentError, messageOf } from "../../../core/errors.ts";
import type { Redact } from "../../../core/secrets.ts";
import { isoTime } from "../../../core/time.ts";
import type { Comparison } from "../../../sync/grid/audit.ts";
import type { Point } from "../../../sync/grid/point-table.ts";
import { type Reading, rawOf, statusOf } from "../../../sync/grid/reading.ts";
import type { BlockTime } from "../../../sync/grid/state.ts";
import type { RpcClient } from "../rpc/client.ts";
import { Caller } from "./caller.ts";
import { Reader } from "./reader.ts";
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

/** Compares stored points with what endpoints say now, each asked by itself. Leaves out those that it did not reach. */
export async function compare(
  rpc: RpcClient,
  source: EvmSource,
  redact: Redact,
  points: readonly Point[],
  head: BlockTime,
): Promise<Comparison[]> {
  const chosen = sampleSize(rpc.endpoints, Math.min(WITNESSES, rpc.endpoints.length));
  const witnesses = chosen.map((endpoint) => ({
    host: endpoint.host,
    witness: new Witness(rpc.via(endpoint), source, head),
  }));

  const opinionsOf = (point: Point) =>
    witnesses.map(async ({ host, witness }): Promise<Opinion> => {
      try {
        const why = await witness.differenceAt(point);
        return why ? { host, verdict: "differs", why } : { host, verdict: "agrees" };
      } catch (error) {
        if (error instanceof BudgetSpentError) return { host, verdict: "postponed" };
        return { host, verdict: "unchecked", why: redact(messageOf(error)).slice(0, 200) };
      }
    });
  const compared = await pLimit(rpc.capacity).map(points, async (point) => {
    const opinions = await Promise.all(opinionsOf(point));
    return opinions.some(({ verdict }) => verdict === "postponed") ? [] : [comparisonOf(point.ts, opinions)];
  });
  return compared.flat();
}

/** One endpoint's view of the chain. It knows no stored block, since those are what is in question. */
class Witness {
  readonly #source: EvmSource;
  readonly #timeline: Timeline;
  readonly #caller: Caller;
  readonly #reader: Reader;

  constructor(rpc: RpcClient, source: EvmSource, head: BlockTime) {
    this.#source = source;
    this.#timeline = new Timeline(source.spacing);
    this.#caller = new Caller(rpc, source, this.#timeline, head);
    this.#reader = new Reader(this.#caller);
  }

  async differenceAt({ ts, block, blockTime, readings }: Point): Promise<string | null> {
    const series = this.#source.series.filter(({ key }) => key in readings);
    const fresh = await this.#reader.read(block, series);
    const header = await this.#caller.header(block);
    if (header.time !== blockTime || header.time > ts) return `block ${block} is from ${isoTime(header.time)}`;

    if (!this.#timeline.rulesOutSuccessor(header, ts)) {
      // An empty read tells the time, and is far lighter than a header.
      await this.#reader.open(block + 1, []);
      if ((await this.#caller.header(block + 1)).time <= ts) return `block ${block} is not the last before that time`;
    }

    const [first, ...more] = series
      .map(({ id, key }) => ({ id, was: shown(readings[key] as Reading), is: shown(fresh[key] as Reading) }))
      .filter(({ was, is }) => was !== is);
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

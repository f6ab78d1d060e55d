import { maxBy, omitBy, once, shuffle, uniqBy } from "es-toolkit";
import pLimit from "p-limit";
import { BudgetSpentError, messageOf } from "../../../core/errors.ts";
import { contains } from "../../../core/ranges.ts";
import type { Redact } from "../../../core/secrets.ts";
import { isoTime } from "../../../core/time.ts";
import { RpcError } from "../../../net/fault.ts";
import type { Comparison } from "../../../sync/grid/audit.ts";
import type { Point } from "../../../sync/grid/point-table.ts";
import { type Reading, type Readings, rawOf, statusOf } from "../../../sync/grid/reading.ts";
import type { GridState, Head } from "../../../sync/grid/state.ts";
import type { RpcClient } from "../rpc/client.ts";
import type { Endpoint } from "../rpc/endpoint.ts";
import type { EvmSource } from "./evm-source.ts";
import { OUT_OF_GAS } from "./reader.ts";
import { Sampler } from "./sampler.ts";

/** One endpoint's own version of a stored point, or why it gave none. */
interface Vote {
  endpoint: Endpoint;
  point?: Point;
  /** How its version differs from the stored one. */
  difference?: string;
  error?: unknown;
}

/** Of two endpoints, at least one is not the one that a point was read from. */
const ENDPOINTS_ASKED_FIRST = 2;

/** Compares stored points with what endpoints say now, each asked by itself. Leaves out those that it did not reach. */
export async function compare(
  rpc: RpcClient,
  source: EvmSource,
  redact: Redact,
  points: readonly Point[],
  state: GridState & { head: Head },
): Promise<Comparison[]> {
  // A sampler here knows no stored block, since those are what is in question.
  const poll = (endpoints: readonly Endpoint[], fromScratch: boolean) => {
    const samplers = once(() => endpoints.map((endpoint) => new Sampler(rpc.via(endpoint), source, state, state.head)));
    return (stored: Point) =>
      Promise.all(
        endpoints.map(async (endpoint, index): Promise<Vote> => {
          try {
            const point = await (samplers()[index] as Sampler).sample(
              stored.ts,
              fromScratch ? undefined : stored.block,
            );
            // A node with a lower gas cap has no opinion on a value that another node gave.
            point.readings = omitBy(
              point.readings,
              (reading, key) => reading === OUT_OF_GAS && point.block === stored.block && key in stored.readings,
            ) as Readings;
            return { endpoint, point, difference: describeDifference(source, stored, point) };
          } catch (error) {
            return { endpoint, error };
          }
        }),
      );
  };
  // A cycle waits for its audit, so that one leaves out the endpoints that have just failed to reply.
  const responsive = rpc.endpoints.filter(({ deprioritizedUntilMs }) => deprioritizedUntilMs <= Date.now());
  const candidates = state.audit?.reportOnly || responsive.length === 0 ? rpc.endpoints : responsive;
  const askSome = poll(shuffle(candidates).slice(0, ENDPOINTS_ASKED_FIRST), false);
  const askAll = poll(rpc.endpoints, true);

  const compared = await pLimit(rpc.capacity).map(points, async (stored): Promise<Comparison[]> => {
    const { ts } = stored;
    const first = contains(state.audit?.wrong ?? [], ts) ? null : await askSome(stored);
    const second = !first || first.some(({ difference }) => difference) ? await askAll(stored) : null;
    const votes = [...(second ?? []), ...(first ?? [])];
    if (votes.some(({ error }) => error instanceof BudgetSpentError)) return [];

    // An endpoint that fails when it is asked again has not taken its first answer back.
    const latest = uniqBy([...votes.filter(({ point }) => point), ...votes], ({ endpoint }) => endpoint);
    const failures = latest.filter(({ point }) => !point);
    const unchecked = failures.map(({ error }) => `${isoTime(ts)}: ${redact(messageOf(error)).slice(0, 200)}`);
    const verdict = second ? decide(stored, latest) : {};
    return [
      { ts, checked: failures.length < latest.length, unchecked, difference: describeDispute(latest), ...verdict },
    ];
  });
  return compared.flat();
}

/** What a majority of the endpoints that hold the block make of a disputed point. */
function decide(stored: Point, votes: readonly Vote[]): Pick<Comparison, "upheld" | "replacement"> {
  const voters = votes.filter(({ error }) => !(error instanceof RpcError && error.fault.kind === "no-state"));
  const version = ({ point, difference }: Vote) =>
    difference && JSON.stringify([point?.block, point?.blockTime, Object.entries(point?.readings ?? {}).sort()]);
  const byVersion = Map.groupBy(
    votes.filter(({ point }) => point),
    version,
  );
  const majority = maxBy([...byVersion.values()], ({ length }) => length) ?? [];
  const { point, difference } = majority[0] ?? {};
  if (!point || majority.length <= voters.length / 2) return {};
  if (!difference) return { upheld: true };

  if (point.block !== stored.block || point.blockTime !== stored.blockTime) return { replacement: point };
  // Headers prove a block, but nothing proves a value. Some nodes give plausible values for state that they have
  // pruned, so one alone may not overwrite what was read earlier: https://github.com/erigontech/erigon/issues/16100
  return majority.length > 1 ? { replacement: { ...point, readings: { ...stored.readings, ...point.readings } } } : {};
}

const show = (reading: Reading): string => rawOf(reading) ?? statusOf(reading);

function describeDifference({ series }: EvmSource, stored: Point, fresh: Point): string | undefined {
  const { block } = stored;
  if (fresh.block > block) return `block ${block} is not the last before that time`;
  if (fresh.block < block) return `block ${block} is later than that time`;
  if (fresh.blockTime !== stored.blockTime) return `block ${block} is from ${isoTime(fresh.blockTime)}`;

  const [first, ...more] = series.flatMap(({ id, key }) => {
    const [was, is] = [stored.readings[key], fresh.readings[key]];
    return was && is && show(was) !== show(is) ? [`${id} is ${show(is)}, not ${show(was)}`] : [];
  });
  return more.length > 0 ? `${first}, and ${more.length} more series differ` : first;
}

function describeDispute(votes: readonly Vote[]): string | null {
  const against = votes.flatMap(({ endpoint, difference }) =>
    difference ? [`${endpoint.name} says ${difference}`] : [],
  );
  const backing = votes.flatMap(({ endpoint, point, difference }) =>
    point && !difference ? [`${endpoint.name} agrees with what is stored`] : [],
  );
  return against.length > 0 ? `${[...against, ...backing].join("; ")}.` : null;
}

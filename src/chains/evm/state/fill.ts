import { chunk, isEqual } from "es-toolkit";
import pLimit from "p-limit";
import { BudgetSpentError, OutageError } from "../../../core/errors.ts";
import { contains, type Ranges } from "../../../core/ranges.ts";
import { rangesOf } from "../../../sync/grid/grid.ts";
import type { Point, PointTable } from "../../../sync/grid/point-table.ts";
import { isValue, type Reading } from "../../../sync/grid/reading.ts";
import type { BlockTime } from "../../../sync/grid/state.ts";
import type { RpcClient } from "../rpc/client.ts";
import { searchOrder } from "./block-search.ts";
import type { Sampler } from "./sampler.ts";

export type Outcome = { ts: number } & (
  | { kind: "read"; point: Point /** The keys added to a stored row; null for a new row. */; added: string[] | null }
  /** The stored row holds everything already. */
  | { kind: "unchanged" }
  | { kind: "failed"; error: unknown }
  /** Not the point's fault: the step ended first. */
  | { kind: "postponed" }
);

export interface Fill {
  rpc: RpcClient;
  sampler: Sampler;
  table: PointTable;
  interval: number;
  /** Newest first. */
  times: readonly number[];
  /** Points to read from scratch, whatever is stored. */
  rereads: Ranges;
  pointsPerCommit: number;
  /** No point is begun after this. */
  untilMs: number;
  /** Called for one group of neighbouring points at a time, while later points are still being read. */
  commit(outcomes: Outcome[]): Promise<void>;
}

/** Samples many points at once, so that each request carries probes for many. Returns what cut it short, if anything. */
export async function fill(job: Fill): Promise<OutageError | BudgetSpentError | undefined> {
  const { rpc, sampler, times } = job;
  const [rows, neighbours] = await Promise.all([job.table.at(times), storedNeighbours(job)]);
  const stored = new Map(rows.map((point) => [point.ts, point]));
  const isReread = (ts: number) => contains(job.rereads, ts);
  // Stored blocks may be wrong while any are to be read again, and the timeline would then refuse the true ones.
  if (job.rereads.length === 0) sampler.know([...neighbours, ...rows.map(toBlockTime)]);

  let interruption: OutageError | BudgetSpentError | undefined;
  const limit = pLimit(rpc.capacity);
  const attempt = async (ts: number, guides: readonly unknown[], onClose: () => void): Promise<Outcome> => {
    if (!stored.has(ts)) await Promise.all(guides);
    if (Date.now() > job.untilMs) interruption ??= new BudgetSpentError();
    if (interruption) return { ts, kind: "postponed" };
    try {
      const row = stored.get(ts);
      const read =
        row && !isReread(ts)
          ? await sampler.complete(row)
          : { point: await sampler.sample(ts, undefined, onClose), added: null };
      const isChanged = read && !isEqual({ ...read.point, blockHash: row?.blockHash }, row);
      return isChanged ? { ts, kind: "read", ...read } : { ts, kind: "unchanged" };
    } catch (error) {
      if (!(error instanceof OutageError || error instanceof BudgetSpentError)) return { ts, kind: "failed", error };
      interruption = error;
      return { ts, kind: "postponed" };
    } finally {
      if (limit.concurrency !== rpc.capacity) limit.concurrency = rpc.capacity;
    }
  };

  const attempts: Promise<Outcome>[] = Array(times.length);
  const guiding: Promise<void>[] = Array(times.length);
  for (const { index, after } of searchOrder(times.length, rpc.capacity)) {
    const { promise, resolve } = Promise.withResolvers<void>();
    guiding[index] = promise;
    const guides = after.map((guide) => guiding[guide]);
    attempts[index] = limit(attempt, times[index] as number, guides, resolve).finally(resolve);
  }
  // Each group is let go once it is committed, so that memory holds only the points in between.
  const groups = chunk(attempts.splice(0), job.pointsPerCommit);
  try {
    for (let group = groups.shift(); group; group = groups.shift()) await job.commit(await Promise.all(group));
    return interruption;
  } finally {
    interruption ??= new BudgetSpentError();
    await Promise.all(groups.flat());
  }
}

/** The outcomes as counters. A completed point is a stored one that gained series. */
export function tally(outcomes: readonly Outcome[]): Record<string, number> {
  const totals = {
    points_read: 0,
    points_completed: 0,
    points_unchanged: 0,
    points_failed: 0,
    readings: 0,
    failed_calls: 0,
  };
  for (const outcome of outcomes) {
    if (outcome.kind === "failed") totals.points_failed++;
    if (outcome.kind === "unchanged") totals.points_unchanged++;
    if (outcome.kind !== "read") continue;
    const { readings } = outcome.point;
    totals[outcome.added ? "points_completed" : "points_read"]++;
    for (const key of outcome.added ?? Object.keys(readings))
      totals[isValue(readings[key] as Reading) ? "readings" : "failed_calls"]++;
  }
  return totals;
}

const toBlockTime = ({ block, blockTime }: Point): BlockTime => ({ block, time: blockTime });

/** The stored points at the edges of each gap, from which the first guesses are made. */
async function storedNeighbours({ table, times, interval }: Fill): Promise<BlockTime[]> {
  const gaps = rangesOf(times, interval);
  const edges = gaps.flatMap(([from, to]) => [from - interval, to]).slice(1, -1);
  const outer = await table.around([gaps[0]?.[0] ?? 0, gaps.at(-1)?.[1] ?? 0]);
  return edges.length > 0 ? [...outer, ...(await table.at(edges, [])).map(toBlockTime)] : outer;
}

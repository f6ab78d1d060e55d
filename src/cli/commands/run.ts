import type { RunScope } from "../../core/commands.ts";
import { duration, formatDuration } from "../../core/time.ts";
import type { ActivityReport } from "../../server/routes/admin.ts";
import type { SourceStatus } from "../client.ts";
import { UsageError } from "../errors.ts";
import {
  chooseSources,
  concurrency,
  gridInterval,
  parseFlag,
  parseRange,
  positiveNumber,
  type RangeFlags,
} from "../flags.ts";
import { publishFiles, sendAlerts, updateArchive } from "../follow-up.ts";
import { fetchActivity, requireEndpoints, runCommands, runStep, sumCounter } from "../jobs.ts";
import { count, counted, print, printError, report } from "../output.ts";
import { toRanges } from "../scope.ts";
import { type Target, type TargetFlags, withWorker } from "../target.ts";

export interface RunFlags extends TargetFlags, RangeFlags {
  interval?: string;
  force: boolean;
  concurrency?: string;
  maxPoints?: string;
}

/** Indexes within the scope, and gives what each source did meanwhile. */
async function index(target: Target, sources: readonly SourceStatus[], scope: RunScope, force: boolean) {
  const activities = () => Promise.all(sources.map(({ id }) => fetchActivity(target.client, id)));
  const before = await activities();
  const requests = sources.map(({ id }) => ({ id, command: { name: "reread", range: scope.range } as const, scope }));
  let error: string | null | undefined;
  if (force) await runCommands(target, requests);
  else error = (await runStep(target, "index", { sources: sources.map(({ id }) => id), scope }))?.error;

  const work = (await activities()).map((after, place) => {
    const rise = (name: string) => sumCounter(after, name) - sumCounter(before[place] as ActivityReport, name);
    return {
      // Without `force`, a point that is left as it was has not been read at all.
      points: rise("points_read") + (force ? rise("points_unchanged") : 0),
      backfilled: rise("points_completed"),
      observations: rise("readings"),
      revertedCalls: rise("failed_calls"),
      failedPoints: rise("points_failed"),
      seconds: rise("step_seconds"),
      problem: after.problem,
    };
  });
  // The step's error repeats the sources' problems, so it is shown only if no source has one.
  return { work, error: work.some(({ problem }) => problem) ? null : (error ?? null) };
}

/**
 * Samples at an interval that the config does not have, by restarting the Worker with it. After a run over all history
 * the interval persists. After a narrower run it does not, or one hour of minutes would make years of minutes due.
 */
async function indexFiner(target: Target, sources: readonly SourceStatus[], scope: RunScope, flags: RunFlags) {
  const { restartWithInterval } = target;
  if (!restartWithInterval) {
    const grids = sources.map(({ id, interval }) => `${id} samples every ${formatDuration(interval ?? 0)}`);
    throw new UsageError(
      `--interval is "${flags.interval}", but ${grids.join(" and ")}, and a running Worker keeps to its grid. ` +
        `Give a multiple of that, or set interval: "${flags.interval}" in the config; what is stored stays.`,
    );
  }
  const seconds = parseFlag("--interval", gridInterval, flags.interval) as number;
  const persists = !(scope.range || scope.maxPoints || flags.source || flags.chain);
  target.client = await restartWithInterval({ seconds, persists });
  const outcome = await index(target, sources, scope, flags.force);
  if (persists) return outcome;

  printError(
    "note: points off the usual grid are in the SQL view `observations`. The API has them once the config does.",
  );
  target.client = await restartWithInterval();
  // Changing the interval reset the coverage. These runs restore it from the stored rows, without asking a node.
  for (const { id, coverage } of sources.filter(({ kind }) => kind === "grid")) {
    for (const range of toRanges(coverage.stored)) await runStep(target, "index", { sources: [id], scope: { range } });
  }
  return outcome;
}

type Work = Awaited<ReturnType<typeof index>>["work"][number];

function describeWork(work: Work, { kind, cursor, head, missing }: SourceStatus): string {
  const facts =
    kind === "stream"
      ? [`at ${cursor ?? "its start"} of ${head ?? "an unknown head"}`]
      : [
          `${count(work.points)}/${counted(work.points + work.failedPoints, "point")}`,
          `${count(work.backfilled)} back-filled`,
          counted(work.observations, "observation"),
          counted(work.revertedCalls, "reverted call"),
          counted(work.failedPoints, "failed point"),
        ];
  return `${facts.join(", ")}, ${work.seconds.toFixed(1)}s${missing ? `; ${count(missing)} still missing` : ""}`;
}

export function run(flags: RunFlags): Promise<void> {
  const limits = {
    interval: parseFlag("--interval", duration, flags.interval),
    maxPoints: parseFlag("--max-points", positiveNumber, flags.maxPoints),
    concurrency: parseFlag("--concurrency", concurrency, flags.concurrency),
  };
  return withWorker(flags, "writes", async (target) => {
    const chosen = chooseSources((await target.client.status()).sources, flags);
    const scope = { ...limits, range: parseRange(flags, chosen) };
    if (scope.range && !flags.force && chosen[0]?.kind === "stream") {
      throw new UsageError("A stream is read in order, so --from and --to need --force, which reads a range again.");
    }
    requireEndpoints(chosen);

    const isOnGrid = chosen.every(({ interval }) => !interval || (limits.interval ?? interval) % interval === 0);
    const indexed = await (isOnGrid
      ? index(target, chosen, scope, flags.force)
      : indexFiner(target, chosen, scope, flags));
    const unsent = await sendAlerts(target);
    const error = indexed.error ?? (await publishFiles(target)) ?? (await updateArchive(target)) ?? unsent;

    const after = chooseSources((await target.client.status()).sources, flags);
    const sources = after.map(({ id, through, missing, cursor }, place) => ({
      id,
      ...(indexed.work[place] as Work),
      through,
      missing,
      cursor,
    }));
    report(flags, { ok: !error && sources.every(({ problem }) => !problem), sources, error }, () => {
      for (const [place, source] of sources.entries()) {
        print(`${source.id}: ${describeWork(source, after[place] as SourceStatus)}`);
        if (source.problem) printError(`FAIL [${source.id}] ${source.problem}`);
      }
      if (error) printError(error);
    });
  });
}

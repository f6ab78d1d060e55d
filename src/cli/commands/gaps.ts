import type { Command } from "../../core/commands.ts";
import type { Range } from "../../core/ranges.ts";
import type { SourceStatus } from "../client.ts";
import { UsageError } from "../errors.ts";
import { chooseSources, onlyOne, parseRange, parseReason, type RangeFlags, type SourceFlags } from "../flags.ts";
import { sendCommand } from "../jobs.ts";
import { columns, count, print, report } from "../output.ts";
import { NO_POINTS } from "../scope.ts";
import { type TargetFlags, withWorker } from "../target.ts";

export const describeRange = ({ from, to, count: size }: SourceStatus["coverage"]["lost"][number]): string =>
  `${from} to ${to} (${count(size)})`;

function reportGaps(flags: TargetFlags, statuses: readonly SourceStatus[]): void {
  const sources = statuses.map(({ id, coverage: { stored: _, ...ranges } }) => ({ id, ...ranges }));
  const rows = statuses.flatMap(({ id, through, coverage: { missing, lost, archived = [], pruned = [] } }) => {
    const own = [
      ...missing.map((range) => [id, "missing", describeRange(range)]),
      ...lost.map((range) => [id, "lost", describeRange(range)]),
    ];
    return [
      ...(own.length > 0 ? own : [[id, through ? "no gaps" : "nothing stored yet"]]),
      ...archived.map((range) => [id, "archived", describeRange(range)]),
      ...pruned.map((range) => [id, "only in the archive", describeRange(range)]),
    ];
  });
  report(flags, { sources }, () => print(columns(rows)));
}

export function list(flags: TargetFlags & SourceFlags): Promise<void> {
  return withWorker(flags, "reads", async ({ client }) =>
    reportGaps(flags, chooseSources((await client.status()).sources, flags)),
  );
}

function change(flags: TargetFlags & RangeFlags, commandFor: (range: Range) => Command): Promise<void> {
  // Without --to the range would include the future, and data that is not yet due would be accepted as lost.
  if (!flags.from || !flags.to)
    throw new UsageError("Give both --from and --to. `tidemark gaps list` shows the ranges.");
  return withWorker(flags, "writes", async ({ client, restartWithInterval }) => {
    const source = onlyOne(chooseSources((await client.status()).sources, flags));
    // A Worker that was started for this command is to do nothing else. Any other carries on with its work.
    const scope = restartWithInterval && source.kind === "grid" ? NO_POINTS : undefined;
    await sendCommand(client, source.id, commandFor(parseRange(flags, [source]) as Range), scope);
    reportGaps(flags, chooseSources((await client.status()).sources, { source: [source.id] }));
  });
}

export function accept(flags: TargetFlags & RangeFlags & { reason: string }): Promise<void> {
  const reason = parseReason(flags);
  return change(flags, (range) => ({ name: "accept", range, reason }));
}

export const unaccept = (flags: TargetFlags & RangeFlags): Promise<void> =>
  change(flags, (range) => ({ name: "unaccept", range }));

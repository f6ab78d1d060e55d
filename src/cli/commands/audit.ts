import type { SourceStatus } from "../client.ts";
import { chooseSources, parseFlag, parseRange, positiveNumber, type RangeFlags } from "../flags.ts";
import { requireEndpoints, runCommands } from "../jobs.ts";
import { count, print, printError, report } from "../output.ts";
import { NO_POINTS } from "../scope.ts";
import { type TargetFlags, withWorker } from "../target.ts";

type Audit = Omit<NonNullable<SourceStatus["audit"]>, "at">;

/** How many of a grid's points are checked if no range is given. All would cost as many calls as its first sync. */
const DEFAULT_POINTS = 24;

/** The lists are cut short where they are long, so their lengths are no counts. */
export const describeAudit = ({ checked, mismatches, unchecked }: Audit): string =>
  `${count(checked)} checked, ${mismatches.length > 0 ? "some differ" : "none differ"}${unchecked.length > 0 ? "; some could not be compared" : ""}`;

export function audit(flags: TargetFlags & RangeFlags & { sample?: string }): Promise<void> {
  const sample = parseFlag("--sample", positiveNumber, flags.sample);
  return withWorker(flags, "writes", async (target) => {
    const chosen = chooseSources((await target.client.status()).sources, flags);
    const range = parseRange(flags, chosen);
    requireEndpoints(chosen);
    const problems = await runCommands(
      target,
      chosen.map(({ id, kind }) => ({
        id,
        command: { name: "audit", range, sample: sample ?? (kind === "grid" && !range ? DEFAULT_POINTS : undefined) },
        scope: kind === "grid" ? NO_POINTS : undefined,
      })),
    );

    const after = chooseSources((await target.client.status()).sources, flags);
    const sources = after.map(({ id, audit }, index) => {
      const { checked = 0, mismatches = [], unchecked = [] } = audit ?? {};
      const problem = problems[index] ?? (checked === 0 ? "Nothing was compared." : null);
      return {
        id,
        ok: !problem && mismatches.length + unchecked.length === 0,
        checked,
        mismatches,
        unchecked,
        problem,
      };
    });
    report(flags, { ok: sources.every(({ ok }) => ok), sources }, () => {
      for (const source of sources) {
        print(`${source.id}: ${describeAudit(source)}`);
        for (const text of source.mismatches) printError(`MISMATCH [${source.id}] ${text}`);
        for (const text of source.unchecked) printError(`UNCHECKED [${source.id}] ${text}`);
        if (source.problem) printError(`FAIL [${source.id}] ${source.problem}`);
      }
    });
  });
}

import { describeDuration, duration } from "../../core/time.ts";
import type { SourceHealth } from "../../runtime/health.ts";
import { chooseSources, parseFlag, type SourceFlags } from "../flags.ts";
import { print, printError, report } from "../output.ts";
import { type TargetFlags, withWorker } from "../target.ts";

/** States that are unhealthy whatever `--max-lag` is. */
const UNTRUSTED: SourceHealth["state"][] = ["halted", "mismatch", "full", "unconfigured", "unavailable"];

function withMaxLag(maxLagSeconds: number, source: SourceHealth): SourceHealth {
  const { lagSeconds, state } = source;
  if (lagSeconds === null || UNTRUSTED.includes(state)) return { ...source, maxLagSeconds };
  // A source that is unhealthy within its own lag limit has some other problem, which `--max-lag` does not excuse.
  const isTroubled = !source.ok && lagSeconds <= source.maxLagSeconds;
  const ok = lagSeconds <= maxLagSeconds && !isTroubled;
  const reason = source.ok === ok ? source.reason : ok ? null : `--max-lag is ${describeDuration(maxLagSeconds)}.`;
  return { ...source, ok, maxLagSeconds, reason };
}

export function health(flags: TargetFlags & SourceFlags & { maxLag?: string }): Promise<void> {
  const maxLag = parseFlag("--max-lag", duration, flags.maxLag);
  return withWorker(flags, "reads", async ({ client }) => {
    const answer = await client.health();
    const sources = chooseSources(answer.sources, flags).map((source) =>
      maxLag ? withMaxLag(maxLag, source) : source,
    );
    // As with `/health/{source}`, a question about some sources is not about the files.
    const files = flags.source?.length || flags.chain?.length ? undefined : answer.files;
    report(flags, { ...answer, ok: sources.every(({ ok }) => ok) && !files, sources, files }, () => {
      for (const { id, ok, state, through, lagSeconds, reason } of sources) {
        const facts = [
          state,
          through && `through ${through}`,
          lagSeconds !== null && `lag ${describeDuration(lagSeconds)}`,
        ];
        const line = `${id}: ${facts.filter(Boolean).join(", ")}${reason ? `. ${reason}` : ""}`;
        if (ok) print(`ok    ${line}`);
        else printError(`STALE ${line}`);
      }
      if (files) printError(`STALE files: ${files.reason}`);
      for (const warning of answer.warnings ?? []) printError(`note: ${warning}`);
    });
  });
}

import type { Command } from "../../core/commands.ts";
import type { SourceStatus } from "../client.ts";
import { UsageError } from "../errors.ts";
import { chooseSources, onlyOne, parseReason, type SourceFlags } from "../flags.ts";
import { publishFiles, updateArchive } from "../follow-up.ts";
import { fetchActivity, requireEndpoints, runCommands, sumCounter } from "../jobs.ts";
import { print, printError, report } from "../output.ts";
import { type Target, type TargetFlags, withWorker } from "../target.ts";
import { describeRange } from "./gaps.ts";

type Flags = TargetFlags & SourceFlags;

async function chooseStreams({ client }: Target, flags: Flags, verb: string): Promise<readonly SourceStatus[]> {
  const { sources } = await client.status();
  const streams = sources.filter(({ kind }) => kind === "stream");
  const chosen = chooseSources(sources, flags, streams);
  if (chosen.length > 0 && chosen.every(({ kind }) => kind === "stream")) return chosen;
  throw new UsageError(`${verb} is for streams. To read a grid's points again, use \`tidemark run --force\`.`);
}

async function applyCommand(
  target: Target,
  flags: Flags,
  streams: readonly SourceStatus[],
  command: Command,
  done: string,
) {
  // A source without endpoints would store the command, and carry it out by surprise once they are set.
  requireEndpoints(streams);
  const ids = streams.map(({ id }) => id);
  const rebuilds = () =>
    Promise.all(ids.map(async (id) => sumCounter(await fetchActivity(target.client, id), "rebuilds")));
  const rebuildsBefore = await rebuilds();
  const problems = await runCommands(
    target,
    ids.map((id) => ({ id, command })),
  );
  const error = (await publishFiles(target)) ?? (await updateArchive(target));
  const after = chooseSources((await target.client.status()).sources, { source: ids });
  const rebuildsAfter = await rebuilds();
  const sources = after.map(({ id, cursor, state, reason, coverage: { lost } }, index) => {
    const trouble = problems[index] ?? (state === "mismatch" ? reason : null);
    // After a rebuild the source reads on. If its upstream is down, that is no failure of the rebuild.
    const isOnlyUpstream =
      command.name === "rebuild" && state === "failing" && rebuildsAfter[index] !== rebuildsBefore[index];
    return { id, cursor, lost, problem: isOnlyUpstream ? null : trouble, note: isOnlyUpstream ? trouble : null };
  });
  report(flags, { ok: !error && sources.every(({ problem }) => !problem), sources, error }, () => {
    for (const { id, cursor, lost, problem, note } of sources) {
      const gone = lost.length > 0 ? `; never read: ${lost.map(describeRange).join(", ")}` : "";
      if (problem) printError(`FAIL [${id}] ${problem}`);
      else print(`${id}: ${done}, now at ${cursor ?? "its start"}${gone}`);
      if (note) printError(`note [${id}] ${note}`);
    }
    if (error) printError(error);
  });
}

export function rebuild(flags: Flags): Promise<void> {
  return withWorker(flags, "writes", async (target) =>
    applyCommand(target, flags, await chooseStreams(target, flags, "rebuild"), { name: "rebuild" }, "rebuilt"),
  );
}

export function bootstrap(flags: Flags & { reason: string }): Promise<void> {
  const reason = parseReason(flags);
  return withWorker(flags, "writes", async (target) => {
    const stream = onlyOne(await chooseStreams(target, flags, "bootstrap"));
    await applyCommand(target, flags, [stream], { name: "bootstrap", reason }, "bootstrapped");
  });
}

import type { Holdings, StoredSummary } from "../../server/routes/stored.ts";
import { confirm } from "../confirm.ts";
import { UsageError } from "../errors.ts";
import { chooseSources } from "../flags.ts";
import { publishFiles } from "../follow-up.ts";
import { requireEndpoints, runCommands } from "../jobs.ts";
import { columns, count, counted, print, printError, report } from "../output.ts";
import { type Target, type TargetFlags, withWorker } from "../target.ts";

type Flags = TargetFlags & { yes?: boolean; contract?: string[] };

async function listLeftOver({ client }: Target, flags: Flags): Promise<void> {
  const stored = await client.get<{ sources: StoredSummary[] }>("/admin/stored");
  const sources = stored.sources.filter(({ configured, dropping }) => !configured || dropping);
  report(flags, { sources }, () => {
    if (sources.length === 0) return print("The config names every stored source.");
    const note = (dropping: boolean) => (dropping ? "partly dropped" : "not in the config");
    print(columns(sources.map(({ id, identity, dropping }) => [id, note(dropping), identity])));
    print("`tidemark drop SOURCE` deletes one.");
  });
}

function describeDeletion({ id, tables, kept, objects, configured }: Holdings): string {
  const lines = [
    `This deletes the progress of ${id} for good, with:`,
    ...tables.map(
      ({ name, rows, orMore }) => `  ${orMore ? `${count(rows)} rows or more` : counted(rows, "row")} of ${name}`,
    ),
    `  ${counted(objects, "object")} in R2, and its published files`,
    ...kept.map((name) => `${name} is kept, since another source has written to it too.`),
    "What its upstream no longer has cannot be read again.",
    ...(configured ? [`The config still names ${id}, so it will start over.`] : []),
  ];
  return lines.join("\n");
}

async function dropSource(target: Target, id: string, flags: Flags): Promise<void> {
  const { client } = target;
  const path = `/admin/stored/${encodeURIComponent(id)}`;
  const holdings = await client.get<Holdings>(path);
  printError(describeDeletion(holdings));
  await confirm(flags, id);
  let done = false;
  while (!done) ({ done } = await client.post<{ done: boolean }>(`${path}/drop`));

  // One publication takes the source's files out of the manifest, and the next deletes their objects.
  const error = (await publishFiles(target)) ?? (await publishFiles(target));
  report(flags, { ok: !error, dropped: id, tables: holdings.tables, kept: holdings.kept, error }, () => {
    print(`${id}: dropped`);
    if (error) printError(error);
  });
}

async function dropContracts(target: Target, id: string, typed: readonly string[], flags: Flags): Promise<void> {
  const contracts = typed.flatMap((list) => list.toUpperCase().match(/[^\s,]+/g) ?? []);
  // A source without endpoints would store the command, and carry it out by surprise once they are set.
  requireEndpoints(chooseSources((await target.client.status()).sources, { source: [id] }));
  printError(`This deletes for good the events that ${id} has stored of ${contracts.join(", ")}.`);
  printError("What its upstream no longer has cannot be read again.");
  await confirm(flags, id);
  const [problem = null] = await runCommands(target, [{ id, command: { name: "drop", filters: contracts } }]);
  report(flags, { ok: !problem, source: id, contracts, problem }, () => {
    if (problem) printError(`FAIL [${id}] ${problem}`);
    else print(`${id}: dropped ${counted(contracts.length, "contract")}`);
  });
}

export function drop(source: string | undefined, flags: Flags): Promise<void> {
  const { contract } = flags;
  if (contract) {
    if (source === undefined) throw new UsageError("Name the source first: `tidemark drop SOURCE --contract C…`.");
    return withWorker(flags, "writes", (target) => dropContracts(target, source, contract, flags));
  }
  if (source === undefined) return withWorker(flags, "reads", (target) => listLeftOver(target, flags));
  return withWorker(flags, "writes", (target) => dropSource(target, source, flags));
}

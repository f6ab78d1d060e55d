import { setTimeout as sleep } from "node:timers/promises";
import { sumBy } from "es-toolkit";
import type { Command, CycleRequest, RunScope } from "../core/commands.ts";
import type { ActivityReport, CycleReport } from "../server/routes/admin.ts";
import type { Client, SourceStatus } from "./client.ts";
import { UsageError } from "./errors.ts";
import { narrowToScope } from "./scope.ts";
import type { Target } from "./target.ts";

export type Step = NonNullable<CycleReport["run"]>["steps"][number];

/** Work that ends this soon needs no progress shown. */
const QUIET_MS = 500;

/** Asks until there is a result, often at first, showing how far each named source has come within its scope. */
async function waitFor<Result>(
  { client, display }: Target,
  shown: readonly { id: string; scope?: RunScope }[],
  ask: () => Promise<Result | null>,
): Promise<Result> {
  const narrowers = new Map(shown.map(({ id, scope }) => [id, narrowToScope(scope)]));
  const startedAtMs = Date.now();
  try {
    for (;;) {
      const result = await ask();
      if (result) return result;
      const waitedMs = Date.now() - startedAtMs;
      // The Worker's job survives a passing database error, so a failed status request does not end the wait.
      const status = shown.length > 0 && waitedMs > QUIET_MS && (await client.status().catch(() => null));
      if (status) display.update(status.sources.flatMap((source) => narrowers.get(source.id)?.(source) ?? []));
      await sleep(Math.min(1_000, 30 + waitedMs / 10));
    }
  } finally {
    display.clear();
  }
}

/** Runs one step of the cycle to its end. Undefined if the Worker skipped it, as not set up. */
export async function runStep(target: Target, name: string, request: CycleRequest = {}): Promise<Step | undefined> {
  const { cycle } = await target.client.post<{ cycle: number }>("/admin/run", { ...request, steps: [name] });
  const ask = async () => (await target.client.get<CycleReport>(`/admin/cycles/${cycle}`)).run;
  const shown = request.sources?.map((id) => ({ id, scope: request.scope })) ?? [];
  return (await waitFor(target, shown, ask)).steps.find((step) => step.name === name);
}

export const fetchActivity = (client: Client, source: string): Promise<ActivityReport> =>
  client.get(`/admin/sources/${source}`);

export const sumCounter = ({ counters }: ActivityReport, name: string): number =>
  sumBy(counters, (counter) => (counter.name === name ? counter.value : 0));

export async function sendCommand(client: Client, source: string, command: Command, scope?: RunScope): Promise<number> {
  return (await client.post<{ run: number }>(`/admin/sources/${source}/commands`, { command, scope })).run;
}

/** Sends each source its command and waits until all have finished. Gives each source's remaining problem, or null. */
export async function runCommands(
  target: Target,
  requests: readonly { id: string; command: Command; scope?: RunScope }[],
): Promise<(string | null)[]> {
  const { client } = target;
  const runs = await Promise.all(requests.map(({ id, command, scope }) => sendCommand(client, id, command, scope)));
  return waitFor(target, requests, async () => {
    const activities = await Promise.all(requests.map(({ id }) => fetchActivity(client, id)));
    const isOver = activities.every(({ runsSettled }, index) => runsSettled >= (runs[index] ?? 0));
    return isOver ? activities.map(({ problem }) => problem) : null;
  });
}

export function requireEndpoints(sources: readonly Pick<SourceStatus, "state" | "reason">[]): void {
  const lacking = sources.filter(({ state }) => state === "unconfigured");
  if (lacking.length > 0) throw new UsageError(lacking.map(({ reason }) => reason).join("\n"));
}

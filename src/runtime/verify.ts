// Compares what a config claims with the networks, for `tidemark registry verify`.
import { takeWhile } from "es-toolkit";
import type { Budget } from "../core/meter.ts";
import type { Variables } from "../core/settings.ts";
import { stepBudget } from "./budget.ts";
import type { Runtime } from "./runtime.ts";
import type { Host, Source } from "./source.ts";

/** A `fail` means that the config and the network disagree, or could not be compared. A `note` is worth a look. */
export interface Remark {
  level: "fail" | "note";
  message: string;
}

export const fail = (message: string): Remark => ({ level: "fail", message });

export const note = (message: string): Remark => ({ level: "note", message });

/** Compares one claim of the config with the network. It may throw: that is reported, and the others go on. */
export interface Check<Probe = unknown> {
  subject: string;
  /** The subject of a general check of the same source, about which this one knows better. */
  replaces?: string;
  run(probe: Probe): Promise<Remark[]>;
}

/** Checks that share a connection to one source's network. */
export interface Checklist<Probe = unknown> {
  /** What the findings are listed under, such as a market. */
  scope: string;
  checks: readonly Check<Probe>[];
  /** Gives `work` a probe that keeps to the budget. Throws if the network cannot be reached at all. */
  connect<Result>(
    host: Pick<Host, "settings" | "log" | "redact">,
    budget: Budget,
    work: (probe: Probe) => Promise<Result>,
  ): Promise<Result>;
  /** Whether a check was only cut short by the budget, so that the next request should run it again. */
  isOverBudget(error: unknown): boolean;
}

export interface Verifier {
  /** Those about one source, whose variables are known to be usable. */
  checklists(env: Variables, source: string): Checklist[];
  /** What the report calls the things verified, such as "4 markets". By default it counts the sources. */
  summary?(sources: readonly string[]): string | undefined;
}

type ScopedRemark = Remark & { scope: string; subject: string };

interface Task {
  list: Checklist;
  check: Check;
}

/** Checks run at once, so that they share requests. Halved whenever the budget lets none of them finish. */
const CHECKS_AT_ONCE = 100;

function sourceChecklists({ env }: Runtime, source: Source & { verifier?: Verifier }, verifiers: readonly Verifier[]) {
  try {
    source.checkVariables(env);
  } catch (error) {
    const checks = [{ subject: "variables", run: () => Promise.reject(error) }];
    const unusable: Checklist = {
      scope: source.id,
      checks,
      connect: (_, __, work) => work(null),
      isOverBudget: () => false,
    };
    return [unusable];
  }
  return [source.verifier, ...verifiers].flatMap((verifier) => verifier?.checklists(env, source.id) ?? []);
}

function listTasks(lists: readonly Checklist[]): Task[] {
  const tasks = lists.flatMap((list) => list.checks.map((check) => ({ list, check })));
  const replaced = new Set(tasks.map(({ check }) => check.replaces));
  return tasks.filter(({ check }) => !replaced.has(check.subject));
}

/** The findings of each check, up to the first that the budget cut short. A check that cannot finish alone fails. */
function runChecks(runtime: Runtime, list: Checklist, checks: readonly Check[]): Promise<ScopedRemark[][]> {
  return list.connect(runtime, stepBudget(runtime.settings), async (probe) => {
    const attempts = checks.map(async ({ subject, run }) => {
      const remarks = await run(probe).catch((error: unknown) => {
        if (!list.isOverBudget(error)) return [fail(runtime.describe(error))];
        return checks.length > 1 ? null : [fail("it could not be checked in the time and requests allowed")];
      });
      return remarks?.map(({ level, message }) => ({
        level,
        scope: list.scope,
        subject,
        message: runtime.redact(message),
      }));
    });
    return takeWhile(await Promise.all(attempts), (findings) => findings !== undefined) as ScopedRemark[][];
  });
}

/** Runs the checks that one request can afford. The cursor is how many are done, and how many to try at once. */
export async function verifySome(
  runtime: Runtime,
  sources: readonly Source[],
  verifiers: readonly Verifier[],
  cursor = `0.${CHECKS_AT_ONCE}`,
) {
  const [from = 0, atOnce = 1] = cursor.split(".").map(Number);
  const tasks = sources.flatMap((source) => listTasks(sourceChecklists(runtime, source, verifiers)));
  const total = tasks.length;
  const list = tasks[from]?.list;
  if (!list) return { findings: [], done: total, total, next: null };

  const checks = takeWhile(tasks.slice(from), (task) => task.list === list).map(({ check }) => check);
  const tried = checks.slice(0, atOnce);
  const results = await runChecks(runtime, list, tried).catch((error: unknown): ScopedRemark[][] => {
    const why = list.isOverBudget(error) ? "No answer came in time" : runtime.describe(error);
    const unreached = { ...fail(`${why} (${checks.length} checks not run)`), scope: list.scope, subject: "connection" };
    return checks.map((_, index) => (index === 0 ? [unreached] : []));
  });

  const done = from + results.length;
  const next = done < total ? `${done}.${results.length > 0 ? atOnce : Math.ceil(tried.length / 2)}` : null;
  return { findings: results.flat(), done, total, next };
}

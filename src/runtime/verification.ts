import { takeWhile } from "es-toolkit";
import { budgetOf } from "./budget.ts";
import type { Runtime } from "./runtime.ts";
import type { Source } from "./source.ts";
import { type Check, type Checklist, fail, type Remark, type Verifier } from "./verify.ts";

type Finding = Remark & { scope: string; subject: string };

interface Task {
  list: Checklist;
  check: Check;
}

/** Checks run at once, so that they share requests. Halved whenever the budget lets none of them finish. */
const CHECKS_AT_ONCE = 100;

function checklistsOf({ env }: Runtime, source: Source & { verifier?: Verifier }, verifiers: readonly Verifier[]) {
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

function tasksOf(lists: readonly Checklist[]): Task[] {
  const tasks = lists.flatMap((list) => list.checks.map((check) => ({ list, check })));
  const replaced = new Set(tasks.map(({ check }) => check.replaces));
  return tasks.filter(({ check }) => !replaced.has(check.subject));
}

/** The findings of each check, up to the first that the budget cut short. A lone check has no such excuse. */
function runChecks(runtime: Runtime, list: Checklist, checks: readonly Check[]): Promise<Finding[][]> {
  return list.connect(runtime, budgetOf(runtime.settings), async (probe) => {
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
    return takeWhile(await Promise.all(attempts), (findings) => findings !== undefined) as Finding[][];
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
  const tasks = sources.flatMap((source) => tasksOf(checklistsOf(runtime, source, verifiers)));
  const total = tasks.length;
  const list = tasks[from]?.list;
  if (!list) return { findings: [], done: total, total, next: null };

  const checks = takeWhile(tasks.slice(from), (task) => task.list === list).map(({ check }) => check);
  const tried = checks.slice(0, atOnce);
  const results = await runChecks(runtime, list, tried).catch((error: unknown): Finding[][] => {
    const why = list.isOverBudget(error) ? "No answer came in time" : runtime.describe(error);
    const unreached = { ...fail(`${why} (${checks.length} checks not run)`), scope: list.scope, subject: "connection" };
    return checks.map((_, index) => (index === 0 ? [unreached] : []));
  });

  const done = from + results.length;
  const next = done < total ? `${done}.${results.length > 0 ? atOnce : Math.ceil(tried.length / 2)}` : null;
  return { findings: results.flat(), done, total, next };
}

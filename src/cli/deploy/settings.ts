// The settings that a deploy uploads.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { createInterface } from "node:readline/promises";
import { pick } from "es-toolkit";
import { textVariables } from "../../core/settings.ts";
import { UsageError } from "../errors.ts";
import { loadVariables, readDotEnv } from "../local/variables.ts";
import { printError } from "../output.ts";

/**
 * A named environment's settings come from its own file. `.env` and the process may hold production's, so they give
 * only the plan, which is the account's, and the process also gives what `--secret` names.
 */
export function loadEnvironmentVariables(file: string, secrets: readonly string[]): Record<string, string> {
  if (!existsSync(file)) throw new UsageError(`There is no ${file}. Put this environment's settings in it.`);
  const production = loadVariables();
  const own = textVariables({ ...pick(production, ["CLOUDFLARE_PLAN"]), ...pick(process.env, secrets) });
  const variables = { ...own, ...textVariables(readDotEnv(file)) };
  if (variables.HEARTBEAT_URL && variables.HEARTBEAT_URL === readDotEnv().HEARTBEAT_URL) {
    throw new UsageError(
      `HEARTBEAT_URL is the one in .env, and would hide production's outages. Change it in ${file}.`,
    );
  }
  const isTracked = spawnSync("git", ["check-ignore", "--quiet", file]).status === 1;
  if (isTracked) printError(`note: add ${file} to your .gitignore, as it holds keys.`);
  return variables;
}

/** The Worker cannot find out its plan, and on Free it must keep to lower limits. So a deploy has to be told. */
export async function askForPlan(file: string, isDryRun: boolean): Promise<string | undefined> {
  const advice = `Put CLOUDFLARE_PLAN=free or CLOUDFLARE_PLAN=paid in ${file}`;
  if (isDryRun) {
    printError(`note: CLOUDFLARE_PLAN is not set, and a real deploy needs it. ${advice}.`);
    return undefined;
  }
  if (!process.stdin.isTTY) throw new UsageError(`CLOUDFLARE_PLAN is not set. ${advice}, as the account's plan is.`);

  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const question = `Is the account on the free or the paid Workers plan? (${advice} to be asked no more.) `;
  const answer = await terminal.question(question).finally(() => terminal.close());
  if (!/^(free|paid)$/i.test(answer.trim())) throw new UsageError("Expected free or paid. Nothing was deployed.");
  return answer.trim();
}

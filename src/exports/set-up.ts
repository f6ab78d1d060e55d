import { textVariables } from "../core/settings.ts";
import type { Runtime } from "../runtime/runtime.ts";

/** The variables already warned of. Without this the warning would repeat at every alarm, when steps are chosen. */
const warnedOf = new Set<string>();

/** Whether a service is switched on, and has the second variable that it needs. Half a setup is logged once. */
export function isSetUp({ env, log }: Runtime, first: string, second: string): boolean {
  const variables = textVariables(env);
  if (variables[first] && !variables[second] && !warnedOf.has(first)) {
    warnedOf.add(first);
    log.warn(`${first} is not used, because ${second} is not set`);
  }
  return Boolean(variables[first] && variables[second]);
}

import { codeVersion } from "../../runtime/code/version.ts";
import type { Host } from "../../runtime/source.ts";
import type { Formula } from "./model.ts";

export type FormulaHost = Pick<Host, "env" | "memory">;

/** Neither code nor variables change while an isolate lives. */
const versions = new WeakMap<Formula, unknown>();

/** For the library's own formulas, so that a new release of it is no change. `version` is all that they depend on. */
export function withVersion<Name extends string>(
  version: unknown[],
  formula: (inputs: Record<Name, number>) => number | null,
) {
  versions.set(formula, version);
  return formula;
}

/** JSON that changes when the formula does, or any code or constant that it reaches. */
export async function formulaVersion(formula: Formula, host: FormulaHost): Promise<unknown> {
  if (!versions.has(formula)) {
    versions.set(formula, await codeVersion({ formula }, host, { property: "value", library: {}, given: {} }));
  }
  return versions.get(formula);
}

// Walks a view's outputs down to each integer or bool, through tuples and arrays.
import type { AbiParameter } from "viem";

const MAX_ELEMENTS = 32;

/** Also what reading past the end of a dynamic array gives. */
export const DOES_NOT_FIT = "its answer does not fit the ABI";

/** Tries the number at a path such as `config.limits[0]`. A string says why it is of no use. */
type Attempt<Result> = (path: string) => Promise<Result | string>;

export const holdsNumber = (output: AbiParameter): boolean =>
  "components" in output && output.components
    ? output.components.some(holdsNumber)
    : /^(bool|u?int\d*)(\[|$)/.test(output.type);

async function tryOutput<Result>(output: AbiParameter, path: string, attempt: Attempt<Result>) {
  if (!holdsNumber(output)) return [];
  const [, elementType, length] = /^(.*)\[(\d*)\]$/.exec(output.type) ?? [];
  if (elementType) return tryElements({ ...output, type: elementType }, Number(length) || null, path, attempt);
  return "components" in output ? tryOutputs(output.components, attempt, path) : [await attempt(path)];
}

/** A dynamic array, whose `length` is null, ends at the first element that cannot be read now. */
async function tryElements<Result>(
  element: AbiParameter,
  length: number | null,
  path: string,
  attempt: Attempt<Result>,
): Promise<(Result | string)[]> {
  const outcomes: (Result | string)[] = [];
  for (let index = 0; length === null || index < length; index++) {
    const next = await tryOutput(element, `${path}[${index}]`, attempt);
    if (length === null && next.every((outcome) => typeof outcome === "string")) {
      if (index > 0) break;
      return next.map((why) => (why === DOES_NOT_FIT ? "its list is empty now, or does not fit the ABI" : why));
    }
    if (index === MAX_ELEMENTS) return [...outcomes, `only a list's first ${MAX_ELEMENTS} elements are drafted`];
    outcomes.push(...next);
  }
  return outcomes;
}

/** The outcome for each number among the outputs, in order. A lone output or member is not named in the path. */
export async function tryOutputs<Result>(
  outputs: readonly AbiParameter[],
  attempt: Attempt<Result>,
  parent = "",
): Promise<(Result | string)[]> {
  const outcomes = outputs.map((output, index) => {
    const member = output.name || String(index);
    const path = outputs.length === 1 ? parent : [parent, member].filter(Boolean).join(".");
    return tryOutput(output, path, attempt);
  });
  return (await Promise.all(outcomes)).flat();
}

import { minBy } from "es-toolkit";
import type { z } from "zod";

/** No name is longer, and the comparison takes time in proportion to the length. */
const MAX_COMPARED = 100;

const normalize = (name: string): string =>
  name
    .slice(0, MAX_COMPARED)
    .toLowerCase()
    .replace(/[-_\s]/g, "");

/** How many insertions, deletions, substitutions and swaps of neighbours turn one text into the other. */
function editDistance(a: string, b: string): number {
  const table = Array.from({ length: a.length + 1 }, (_, row) => [row]);
  table[0] = Array.from({ length: b.length + 1 }, (_, column) => column);
  const at = (row: number, column: number) => table[row]?.[column] ?? 0;
  for (let i = 1; i <= a.length; i++) {
    for (let j = 1; j <= b.length; j++) {
      const costs = [at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1])];
      if (i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1]) costs.push(at(i - 2, j - 2) + 1);
      table[i]?.push(Math.min(...costs));
    }
  }
  return at(a.length, b.length);
}

/**
 * The known name that `name` is most likely a misspelling of, or undefined if none is close. Case, hyphens and
 * underscores do not count. By default a third of the letters may be wrong.
 *
 * @example
 * nearest("acount", ["account", "market"]); // "account"
 * nearest("block", ["at", "maxLag"]); // undefined
 */
export function nearest(name: string, known: Iterable<string>, maxEdits?: number): string | undefined {
  const typed = normalize(name);
  const scored = [...known].map((candidate) => ({ candidate, edits: editDistance(typed, normalize(candidate)) }));
  const best = minBy(scored, ({ edits }) => edits);
  return best && best.edits <= (maxEdits ?? Math.max(1, typed.length / 3)) ? best.candidate : undefined;
}

const MAX_CHOICES_SHOWN = 30;

/**
 * The end of a message about an unknown name: the nearest known name if one is close, or else the choices.
 *
 * @example
 * `There is no step ${name}. ${suggest(name, steps)}`; // "There is no step indx. Did you mean index?"
 */
export function suggest(name: string, known: readonly string[]): string {
  const match = nearest(name, known);
  if (match) return `Did you mean ${match}?`;
  const more = known.length > MAX_CHOICES_SHOWN ? ", …" : "";
  return `The choices: ${known.slice(0, MAX_CHOICES_SHOWN).join(", ") || "none"}${more}.`;
}

/** A zod error map that words an object's unknown keys with `describe`, which is given each key and its suggestion. */
export function unknownKeyErrors(describe: (key: string, suggestion: string) => string): z.core.$ZodErrorMap {
  return (issue) => {
    if (issue.code !== "unrecognized_keys") return undefined;
    const known = Object.keys((issue.inst as z.ZodObject).shape ?? {});
    return issue.keys.map((key) => describe(key, suggest(key, known))).join(" ");
  };
}

import { existsSync } from "node:fs";
import { UsageError } from "../errors.ts";
import { readTextFile } from "../text-file.ts";

// Node's own parser cuts `ab#cd` at the hash, ends a value at an escaped quote, and drops what follows a closing
// one, all without a word. A key or a list of endpoints has to arrive whole, or be refused.

const BLANK = /[^\S\n]*(?:#.*)?(?:\n|$)/y;
const NAME = /[^\S\n]*(?:export[^\S\n]+)?([\w.-]+)[^\S\n]*=/y;
const QUOTED = /[^\S\n]*(?:"((?:\\[\s\S]|[^"\\])*)"|'([^']*)'|`([^`]*)`|[“‘]([^”’\n]*)[”’])/y;
const COMMA = /[^\S\n]*,/y;
const BARE = /(?![^\S\n]*["'`“‘]).*?(?=[^\S\n]#|\n|$)/y;

export function parseDotEnv(source: string, file: string, outer: NodeJS.ProcessEnv = {}): Record<string, string> {
  const text = source.replace(/\r\n?/g, "\n");
  const variables: Record<string, string> = {};
  let at = 0;

  const take = (pattern: RegExp) => {
    pattern.lastIndex = at;
    const match = pattern.exec(text);
    at += match?.[0].length ?? 0;
    return match;
  };
  // Only a name that is set, and only in braces, so that a `$` in a key stays one.
  const expand = (value: string) => value.replace(/\$\{(\w+)\}/g, (all, name) => outer[name] ?? variables[name] ?? all);

  const takeValue = (): string | undefined => {
    const items: string[] = [];
    for (let quoted = take(QUOTED); quoted; quoted = take(COMMA) && take(QUOTED)) {
      const [, double, ...others] = quoted;
      items.push(double === undefined ? others.join("") : expand(double.replace(/\\(["\\$])/g, "$1")));
    }
    if (items.length > 0) return items.join(",");
    const bare = take(BARE);
    return bare ? expand(bare[0].trim()) : undefined;
  };

  while (at < text.length) {
    if (take(BLANK)) continue;
    const lineStart = at;
    const name = take(NAME)?.[1];
    const value = name && takeValue();
    if (!name || value === undefined || !take(BLANK)) {
      // The line is not repeated, since it may hold a key.
      const fix = name ? `the quotes in ${name} do not enclose its value` : "expected NAME=value";
      throw new UsageError(`${file}, line ${text.slice(0, lineStart).split("\n").length}: ${fix}.`);
    }
    if (value.includes("\uFFFD")) throw new UsageError(`${file}: ${name} is not UTF-8 text. Save the file as UTF-8.`);
    variables[name] = value;
  }
  return variables;
}

export const readDotEnv = (file = ".env"): Record<string, string> =>
  existsSync(file) ? parseDotEnv(readTextFile(file), file, process.env) : {};

/** `.env` and the environment, which wins. An empty value counts as none. */
export function loadVariables(): Record<string, string> {
  const entries = Object.entries({ ...readDotEnv(), ...process.env });
  return Object.fromEntries(entries.map(([name, value = ""]) => [name, value.trim()]).filter(([, value]) => value));
}

import { existsSync, readFileSync } from "node:fs";
import { parseEnv } from "node:util";
import { textVariables } from "../../core/settings.ts";
import type { Source } from "../../runtime/source.ts";
import { UsageError } from "../errors.ts";
import { readOwn } from "../package.ts";
import { readTextFile } from "../text-file.ts";

/** Every setting that Tidemark itself reads. */
export const knownSettings = (): string[] =>
  [...readOwn(".env.example").matchAll(/^(?:# )?([A-Z][A-Z0-9_]+)=/gm)].map(([, name]) => name as string);

/** The names of the variables that hold the sources' endpoints. */
export const endpointVariablesOf = (sources: readonly Source[]): string[] =>
  sources.flatMap(({ endpointVariables }) => endpointVariables);

/** A line, or several where a quoted value spans them. */
const ENTRY =
  /^(?:(?:export +)?(?<name>[\w.-]+)[ \t]*=(?<gap>[ \t]*)(?<value>"[^"]*"|'[^']*'|`[^`]*`|[^\n#]*))?(?<rest>.*)/gm;

/** Node's parser refuses nothing: it cuts a value short, or skips a line, without a word. */
function describeMisreading(
  { name, gap = "", value = "", rest = "" }: Record<string, string>,
  known: object,
): string | undefined {
  if (!name) return /^(#|$)/.test(rest) ? undefined : "expected NAME=value";
  if (value.includes("\uFFFD")) return `${name} is not UTF-8 text`;
  const [, reference, withDefault] = (value.startsWith("'") ? null : /\$\{(\w+)(:-[^}]*)?\}/.exec(value)) ?? [];
  if (reference && (withDefault || reference in known))
    return `${name} refers to ${reference}, which is not filled in. Write it out`;
  if (!/^\s*["'`“‘]/.test(value)) return rest && !/\s$/.test(gap + value) ? `${name} holds a #. Quote it` : undefined;
  const isEnclosed = /^("([^\\]|\\n)*"|'.*'|`.*`)$/s.test(value) && /^[\s,]*(#|$)/.test(rest);
  return isEnclosed ? undefined : `${name} needs one pair of plain quotes, and single ones if it holds " or \\`;
}

export function readDotEnv(file = ".env"): NodeJS.Dict<string> {
  if (!existsSync(file)) return {};
  // After `NAME= `, with its space, the parser would take the next line for the value.
  const lines = readTextFile(file).split(/\r\n?|\n/);
  const text = lines.map((line) => line.trim()).join("\n");
  const variables = parseEnv(text);
  for (const { groups = {}, index } of text.matchAll(ENTRY)) {
    // The value is not repeated, since it may be a key.
    const fault = describeMisreading(groups, { ...variables, ...process.env });
    if (fault) throw new UsageError(`${file}, line ${text.slice(0, index).split("\n").length}: ${fault}.`);
  }
  return variables;
}

/** Another tool's env file, unchecked: it may use syntax that `readDotEnv` refuses. */
export const readForeignDotEnv = (file: string): NodeJS.Dict<string> =>
  existsSync(file) ? parseEnv(new TextDecoder().decode(readFileSync(file))) : {};

/** `.env` and the environment, which wins. An empty value counts as none. */
export function loadVariables(): Record<string, string> {
  const variables = textVariables({ ...readDotEnv(), ...process.env });
  // Ignoring this setting of loop-indexer's would index the built-in contracts in place of the user's.
  if (variables.LOOP_REGISTRY_PATH) {
    throw new UsageError("LOOP_REGISTRY_PATH is not read. Give the registry to loop() in the config, and unset it.");
  }
  return variables;
}

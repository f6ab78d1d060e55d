import type { z } from "zod";
import { ConfigError } from "./errors.ts";
import { toJson } from "./json.ts";
import { unknownKeyErrors } from "./nearest.ts";

function show(value: unknown): string {
  if (value === undefined) return "missing";
  const text = toJson(value) ?? String(value);
  return text.length > 120 ? `${text.slice(0, 120)}…` : text;
}

export const unknownOptions = unknownKeyErrors((key, suggestion) => `has no option ${key}. ${suggestion}`);

/** Parses part of a config, or refuses it with the path, the value and the fix of everything that is wrong. */
export function parseConfig<Schema extends z.ZodType>(schema: Schema, input: unknown, root: string): z.output<Schema> {
  const result = schema.safeParse(input, { error: unknownOptions });
  if (result.success) return result.data;
  const lines = result.error.issues.map((issue) => {
    const path = root + issue.path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`)).join("");
    if (issue.code === "unrecognized_keys") return `${path} ${issue.message}`;
    const value = issue.path.reduce<unknown>((parent, key) => Reflect.get(Object(parent), key), input);
    return `${path} is ${show(value)}: ${issue.message.replace(/^Invalid input: /, "")}`;
  });
  throw new ConfigError(lines.join("\n"));
}

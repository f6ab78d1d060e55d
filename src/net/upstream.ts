import { z } from "zod";
import { Fault } from "./fault.ts";

/** Says where a value departs from its schema, without the value: what a stream reads may be private. */
export function firstIssue({ issues: [issue] }: z.ZodError): string {
  return [z.core.toDotPath(issue?.path ?? []), issue?.message.replace(/^Invalid (input|option): /, "")]
    .filter(Boolean)
    .join(": ");
}

/** Undefined for text that is not JSON, whose parser would quote it in its error. */
export function jsonOf(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/**
 * Throws a `Fault` unless the text is JSON that fits the schema.
 *
 * @example
 * const { head } = parseReply(z.object({ head: z.int() }), reply.text);
 */
export function parseReply<Schema extends z.ZodType>(schema: Schema, text: string): z.output<Schema> {
  const json = jsonOf(text);
  const result = schema.safeParse(json);
  if (result.success) return result.data;
  throw new Fault("flaky", `its reply cannot be read: ${json === undefined ? "not JSON" : firstIssue(result.error)}`);
}

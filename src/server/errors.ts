import type { ContentfulStatusCode } from "hono/utils/http-status";
import { z } from "zod";
import { suggest, unknownKeyErrors } from "../core/nearest.ts";

/**
 * A refusal whose message is meant for the caller. It is answered as `{"error": {code, message}}`.
 *
 * @example throw new ApiError(404, "not_found", `There is no account ${id}.`);
 */
export class ApiError extends Error {
  override name = "ApiError";
  readonly status: ContentfulStatusCode;
  readonly code: string;

  constructor(status: ContentfulStatusCode, code: string, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export const badParameter = (name: string, fix: string): ApiError =>
  new ApiError(400, "bad_parameter", `${name}: ${fix}`);

export const notFound = (message: string): ApiError => new ApiError(404, "not_found", message);

export const noSuchParameter = (suggestion: string): string => `no such parameter. ${suggestion}`;

const unknownKeys = unknownKeyErrors((key, suggestion) => `${key}: ${noSuchParameter(suggestion)}`);

/** A zod error map that names the nearest known key, or the nearest member of a discriminated union. */
export const unknownNames: z.core.$ZodErrorMap = (issue) => {
  if (issue.code !== "invalid_union" || !(issue.inst instanceof z.ZodDiscriminatedUnion)) return unknownKeys(issue);
  const { discriminator, options } = issue.inst.def;
  const known = (options as z.ZodObject[]).map(({ shape }) => String(shape[discriminator].value));
  return `not a known one. ${suggest(String(Reflect.get(Object(issue.input), discriminator)), known)}`;
};

export function invalidRequest({ issues }: z.ZodError): ApiError {
  const lines = issues.map(({ code, path, message }) => {
    if (code === "unrecognized_keys") return [...path, message].join(".");
    const problem = message.replace(/^Invalid (input|option): /, "");
    return path.length > 0 ? `${path.join(".")}: ${problem}` : problem;
  });
  return new ApiError(400, "bad_parameter", lines.join("; "));
}

/** Parses a request's input, or refuses it with a 400 that names what is wrong. */
export function parseInput<Schema extends z.ZodType>(schema: Schema, input: unknown): z.output<Schema> {
  const result = schema.safeParse(input, { error: unknownNames });
  if (!result.success) throw invalidRequest(result.error);
  return result.data;
}

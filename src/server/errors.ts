import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { z } from "zod";
import { ConfigError, SchemaBehindError } from "../core/errors.ts";
import type { ApiContext } from "./context.ts";

/** A refusal whose message is meant for the caller. */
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

export function invalidRequest({ issues }: z.ZodError): ApiError {
  const lines = issues.map((issue) =>
    issue.code === "unrecognized_keys"
      ? `${issue.keys.join(", ")}: no such parameter`
      : `${issue.path.join(".")}: ${issue.message.replace(/^Invalid (input|option): /, "")}`,
  );
  return new ApiError(400, "bad_parameter", lines.join("; "));
}

function toApiError(error: unknown, c: ApiContext): ApiError {
  if (error instanceof ApiError) return error;
  const { runtime } = c.var;
  const message = runtime.describe(error);
  if (error instanceof ConfigError) return new ApiError(503, "bad_setting", message);
  if (error instanceof SchemaBehindError) return new ApiError(503, "schema_behind", message);
  if (error instanceof Error && "status" in error && error.status === 400)
    return new ApiError(400, "bad_request", message);

  runtime.log.error("Request failed", { path: c.req.path, error: message });
  return new ApiError(503, "unavailable", "The request could not be answered. /health gives the reason if it lasts.");
}

export function answerError(error: unknown, c: ApiContext): Response {
  const { status, code, message } = toApiError(error, c);
  c.header("Cache-Control", "no-store");
  return c.json({ error: { code, message } }, status);
}

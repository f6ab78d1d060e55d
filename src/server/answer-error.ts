import { ConfigError, SchemaBehindError } from "../core/errors.ts";
import { storeFailure } from "../store/errors.ts";
import { ValueError } from "../store/user-tables/columns.ts";
import type { ApiContext } from "./context.ts";
import { ApiError } from "./errors.ts";

function toApiError(error: unknown, c: ApiContext): ApiError {
  if (error instanceof ApiError) return error;
  const { runtime } = c.var;
  const message = runtime.describe(error);
  // An own route has compared a column with what its caller sent.
  if (error instanceof ValueError) return new ApiError(400, "bad_parameter", message);
  // Postgres refuses to compare a column with what it cannot hold, such as a value from a damaged cursor.
  if (storeFailure(error) === "constraint" && c.req.method === "GET")
    return new ApiError(400, "bad_parameter", "A parameter has a value that its column cannot hold.");
  if (error instanceof ConfigError) return new ApiError(503, "bad_setting", message);
  if (error instanceof SchemaBehindError) return new ApiError(503, "schema_behind", message);
  if (error instanceof Error && "status" in error && error.status === 400)
    return new ApiError(400, "bad_request", message);

  runtime.log.error("Request failed", { path: c.req.path, error: message });
  return new ApiError(503, "unavailable", "The request could not be answered. /health gives the reason if it lasts.");
}

export function answerError(error: unknown, c: ApiContext): Response {
  const { status, code, message } = toApiError(error, c);
  // A refusal can replace an answer that a route has already given.
  for (const name of ["Content-Disposition", "Content-Length", "ETag", "Link"]) c.header(name, undefined);
  c.header("Cache-Control", "no-store");
  if (status === 401) c.header("WWW-Authenticate", "Bearer");
  return c.json({ error: { code, message } }, status);
}

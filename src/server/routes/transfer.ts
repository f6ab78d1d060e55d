import { z } from "zod";
import { ConfigError, RefusedError } from "../../core/errors.ts";
import { BEARER } from "../auth.ts";
import type { Api, ApiContext } from "../context.ts";
import { ApiError, parseInput } from "../errors.ts";
import { errors } from "../schemas.ts";

/** These take large bodies: rows, objects, and cursors with keys of any length. */
export const TRANSFER_PATHS = ["/admin/backup/rows", "/admin/restore/*"];

interface TransferRoute<Schema> {
  method: "get" | "post" | "put" | "delete";
  path: string;
  summary: string;
  /** Of the body of a POST, and of the query of any other. */
  input?: Schema;
}

/** Adds a route of backup or restore. These serve the command line, so their bodies are no public format. */
export function transferRoute<Schema extends z.ZodObject>(
  api: Api,
  { input = z.object({}) as Schema, ...route }: TransferRoute<Schema>,
  handler: (c: ApiContext, input: z.output<Schema>) => Promise<object | null>,
): void {
  const isPost = route.method === "post";
  const responses = { 200: { description: "For the command line" }, ...errors(400, 401, 409, 503) };
  api.openAPIRegistry.registerPath({ ...route, security: BEARER, request: isPost ? {} : { query: input }, responses });
  api.on(route.method, route.path, async (c) => {
    const given = parseInput(input, isPost ? await c.req.json().catch(() => null) : c.req.query());
    const result = await handler(c, given).catch((error: unknown) => {
      // The caller is the operator, and /health would not tell what failed here. It repeats a call after a 503.
      const message = c.var.runtime.describe(error);
      const isFinal = error instanceof RefusedError || error instanceof ConfigError;
      throw isFinal ? new ApiError(409, "refused", message) : new ApiError(503, "unavailable", message);
    });
    return result instanceof Response ? result : c.json(result);
  });
}

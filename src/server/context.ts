import type { OpenAPIHono } from "@hono/zod-openapi";
import type { Context } from "hono";
import type { Env, Runtime } from "../runtime/runtime.ts";
import type { Database } from "../store/database.ts";
import type { Reads } from "./reads.ts";

export interface ApiEnv {
  Bindings: Env;
  Variables: {
    /** A Drizzle handle that can only read. The answer gets the freshness of the sources whose tables it reads. */
    db: Database;
    reads: Reads;
    runtime: Runtime;
    /** Whether the request bears `READ_TOKEN` or `ADMIN_TOKEN`. */
    hasToken: boolean;
    /** Whether the route has taken the database or the bucket from `env`. */
    usedStorage: boolean;
  };
}

export type Api = OpenAPIHono<ApiEnv>;

export type ApiContext = Context<ApiEnv>;

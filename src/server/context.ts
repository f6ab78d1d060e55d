import type { OpenAPIHono } from "@hono/zod-openapi";
import type { Context } from "hono";
import type { Env } from "../runtime/runtime.ts";
import type { Database } from "../store/database.ts";
import type { SeriesCatalogue } from "../sync/series/catalogue.ts";
import type { Reads } from "./reads.ts";
import type { RequestRuntime } from "./request-runtime.ts";

export interface ApiEnv {
  Bindings: Env;
  Variables: {
    /** A Drizzle handle that can only read. The answer gets the freshness of the sources whose tables it reads. */
    db: Database;
    reads: Reads;
    /** Every series of the config, private ones too. */
    series: SeriesCatalogue;
    runtime: RequestRuntime;
    /** Whether the request bears `READ_TOKEN` or `ADMIN_TOKEN`. */
    hasToken: boolean;
    /** Whether the request, having none, is kept within a daily quota. */
    underQuota: boolean;
  };
}

export type Api = OpenAPIHono<ApiEnv>;

export type ApiContext = Context<ApiEnv>;

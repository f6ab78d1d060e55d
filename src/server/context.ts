import type { OpenAPIHono } from "@hono/zod-openapi";
import type { Context } from "hono";
import type { Env, Runtime } from "../runtime/runtime.ts";

export interface ApiEnv {
  Bindings: Env;
  Variables: { runtime: Runtime };
}

export type Api = OpenAPIHono<ApiEnv>;

export type ApiContext = Context<ApiEnv>;

import type { ConfigWith, ExportPlugin } from "../exports/plugin.ts";
import type { RuntimeConfig } from "../runtime/runtime.ts";
import type { Verifier } from "../runtime/verify.ts";
import type { List } from "../sync/stream/list.ts";
import type { Api } from "./context.ts";

/** What a source or a plugin adds to the HTTP API. */
export interface ApiPlugin {
  /** Adds Hono routes: see docs/own-route.md. */
  routes?(api: Api): void;
  /** Tables to serve in pages. */
  lists?: readonly List[];
  /** What `tidemark registry verify` compares with the network. */
  verifier?: Verifier;
}

export type ApiConfig = ConfigWith<ApiPlugin & ExportPlugin> & Pick<ApiPlugin, "routes"> & Pick<RuntimeConfig, "store">;

import type { List } from "../sync/stream/list.ts";
import type { Api } from "./context.ts";

/** What a source or a plugin adds to the HTTP API. */
export interface ApiPlugin {
  /** Adds Hono routes. See docs/own-route.md. */
  routes?(api: Api): void;
  /** Tables to serve in pages. */
  lists?: readonly List[];
}

// Where the rest of the Worker gets its store, without knowing which it is.
import type { Variables } from "../core/settings.ts";
import { d1Store } from "./d1/store.ts";
import type { Store, StoreDefinition, StoreOptions } from "./store.ts";

export interface StoreBindings {
  /** Optional, because the published files are served without it. */
  DB?: D1Database;
}

export function openStore(
  chosen: StoreDefinition | undefined,
  env: StoreBindings & Variables,
  options?: StoreOptions,
): Store {
  return chosen ? chosen.open(env, options) : d1Store(env.DB, options);
}

// Where the rest of the Worker gets its store, without knowing which it is.
import { d1Store } from "./d1/store.ts";
import type { Store, StoreOptions } from "./store.ts";

export interface StoreBindings {
  /** Optional, because the published files are served without it. */
  DB?: D1Database;
}

export const openStore = ({ DB }: StoreBindings, options?: StoreOptions): Store => d1Store(DB, options);

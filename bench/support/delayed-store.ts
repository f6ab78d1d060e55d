// Runs inside the Worker.
import { delay } from "es-toolkit";
import type { StoreDefinition } from "../../src/store/store.ts";

/** The store as if it were further away: each round trip takes `QUERY_DELAY_MS` longer, if that variable is set. */
export function delayed(definition: StoreDefinition): StoreDefinition {
  return {
    ...definition,
    open(env, options) {
      const store = definition.open(env, options);
      const ms = Number(env.QUERY_DELAY_MS);
      if (!ms) return store;
      return {
        ...store,
        read: (queries) => delay(ms).then(() => store.read(queries)),
        write: (writes, fence) => delay(ms).then(() => store.write(writes, fence)),
      };
    },
  };
}

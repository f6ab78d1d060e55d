// Lets a test watch, delay or fail writes by what they change, whichever database they are bound for.
import { getTableName } from "drizzle-orm";
import { Runtime } from "../../../src/runtime/runtime.ts";

/**
 * Each hook gets `{ tables, source, writes }`: the names of the tables whose rows change, the id of the source if this
 * is its commit, and the writes themselves. It may throw or wait. `after` runs once the writes have taken effect.
 */
export const storeHooks = { before: null, after: null };

const watched = new WeakSet();

function watch(store) {
  if (watched.has(store)) return store;
  watched.add(store);
  const write = store.write.bind(store);
  store.write = async (writes, fence) => {
    const ofRows = writes.filter(({ type, rows }) => type === "remove" || rows?.length > 0);
    const seen = { tables: ofRows.map(({ table }) => getTableName(table)), source: fence?.source, writes };
    await storeHooks.before?.(seen);
    const usage = await write(writes, fence);
    await storeHooks.after?.(seen);
    return usage;
  };
  return store;
}

const { get } = Object.getOwnPropertyDescriptor(Runtime.prototype, "store");

Object.defineProperty(Runtime.prototype, "store", {
  get() {
    return watch(get.call(this));
  },
});

// Lets a test watch, delay or fail reads and writes, whichever database they are bound for.
import { getTableName } from "drizzle-orm";
import { Runtime } from "../../../src/runtime/runtime.ts";

/**
 * Each hook gets `{ tables, source, writes }`: the names of the tables whose rows change, the id of the source if this
 * is its commit, and the writes themselves. It may throw or wait. `after` runs once the writes have taken effect.
 * `beforeRead` and `afterRead` get `{ sql, isFenced }`: the queries' text, and whether a source's step is reading.
 */
const storeHooks = {};

export const resetStoreHooks = () =>
  Object.assign(storeHooks, { before: null, after: null, beforeRead: null, afterRead: null });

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
  const read = store.read.bind(store);
  store.read = async (queries, onInspection) => {
    if (!storeHooks.beforeRead && !storeHooks.afterRead) return read(queries, onInspection);
    const sql = queries.map((query) => query.sql).join(";\n");
    const seen = { sql, isFenced: sql.startsWith("SELECT revision FROM") };
    await storeHooks.beforeRead?.(seen);
    const results = await read(queries, onInspection);
    await storeHooks.afterRead?.(seen);
    return results;
  };
  return store;
}

const { get } = Object.getOwnPropertyDescriptor(Runtime.prototype, "store");

Object.defineProperty(Runtime.prototype, "store", {
  get() {
    return watch(get.call(this));
  },
});

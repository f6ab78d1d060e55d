import { env } from "cloudflare:workers";
import { integer, sqliteTable } from "drizzle-orm/sqlite-core";
import { expect, test } from "vitest";
import { PlatformLimitError } from "../../../src/core/errors.ts";
import { d1Store } from "../../../src/store/d1/store.ts";
import { openDatabase } from "../../../src/store/database.ts";
import { StoreError } from "../../../src/store/errors.ts";
import { insert, stage, staged, swap } from "../../../src/store/write.ts";
import { watchedD1 } from "../support/watched.ts";
import { storeContract } from "./contract.ts";
import { schemaContract } from "./schema-contract.ts";

storeContract((options) => d1Store(env.DB, options));
schemaContract(() => d1Store(env.DB));

const numbers = sqliteTable("numbers", { id: integer().primaryKey() });

test("a user's view reads the table that a swap has put in place", async () => {
  const store = d1Store(env.DB);
  await store.write([{ type: "create", table: numbers }, insert(numbers, [{ id: 1 }])]);
  await env.DB.exec("CREATE VIEW mine AS SELECT id * 10 AS tens FROM numbers");
  await store.write([...stage([numbers]), ...staged([insert(numbers, [{ id: 2 }])]), ...swap([numbers])]);
  expect(await env.DB.prepare("SELECT * FROM mine").raw()).toEqual([[20]]);
});

test.each([
  ["D1_ERROR: Network connection lost.", StoreError, { kind: "transient" }],
  ["D1_ERROR: D1 DB reset because its code was updated.", StoreError, { kind: "transient" }],
  ["D1_ERROR: UNIQUE constraint failed: is overloaded.id: SQLITE_CONSTRAINT", StoreError, { kind: "constraint" }],
  ["D1_ERROR: disk I/O error", StoreError, { kind: "other" }],
  ["D1_ERROR: D1 DB is overloaded. Too many requests queued.", PlatformLimitError, { limit: "load" }],
  ["D1_ERROR: D1 DB exceeded its CPU time limit and was reset.", PlatformLimitError, { limit: "load" }],
  ["D1_ERROR: string or blob too big: SQLITE_TOOBIG", PlatformLimitError, { limit: "load" }],
  ["Too many API requests by single Worker invocation.", PlatformLimitError, { limit: "calls" }],
  ["D1_ERROR: Exceeded the free tier daily row read limit.", PlatformLimitError, { limit: "quota" }],
])("%s is typed at the binding", async (message, type, fields) => {
  const watch = watchedD1(env.DB);
  watch.before = () => Promise.reject(new Error(message));
  const store = d1Store(watch.binding);
  const db = openDatabase(store);
  const select = () => db.select().from(numbers);
  for (const call of [
    select,
    () => db.batch([select(), select()]),
    () => store.write([insert(numbers, [{ id: 1 }])]),
  ]) {
    const error = await call().catch((error) => error);
    expect(error).toBeInstanceOf(type);
    expect(error).toMatchObject({ message, ...fields });
  }
});

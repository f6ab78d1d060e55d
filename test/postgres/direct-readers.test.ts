import { desc, getTableName, gt } from "drizzle-orm";
import { drizzle } from "drizzle-orm/pg-proxy";
import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { describe, expect, test } from "vitest";
import { table } from "../../src/index.ts";
import { toPgTable } from "../../src/postgres.ts";
import { applySchema } from "../../src/store/apply-schema.ts";
import { openDatabase } from "../../src/store/database.ts";
import { storedTable } from "../../src/store/user-tables/table.ts";
import { insert, stage, staged, swap } from "../../src/store/write.ts";
import { deployIdle, fill, idleSource } from "../worker/events/tables-support.ts";
import { directUrl, query, runInPostgres, schema, testStore } from "../worker/support/database.ts";
import { accountWith, newRole, storeAt, sync, tokenConfig, tokenIndexer } from "./support.ts";

const sample = table("myRows", (t) => ({
  itemId: t.integer().primaryKey(),
  owner: t.hex(),
  name: t.text(),
  amount: t.bigint(),
  share: t.real(),
  isOpen: t.boolean().default(true),
  detail: t.json(),
}));

const ROWS = [
  { itemId: 1, owner: "0xab", name: "a'\\\0", amount: -(2n ** 255n), share: 0.1, isOpen: false, detail: "5" },
  { itemId: 2, owner: null, name: "b", amount: 2n ** 256n - 1n, share: null, isOpen: true, detail: { b: 1n, a: "\0" } },
];

test("a table has its own name, natural types and columns in snake case, also through Drizzle", async () => {
  await deployIdle([idleSource("events", { sample })]);
  await fill(sample, "events", ROWS);
  const columns = await query(
    "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'my_rows'::regclass ORDER BY attnum",
  );
  expect(columns.map((column) => Object.values(column).join(" "))).toEqual([
    ...["item_id bigint", "owner text", "name text", "amount numeric(78,0)", "share double precision"],
    ...["is_open boolean", "detail json", "source text"],
  ]);
  expect((await runInPostgres("SELECT sum(amount), max(detail ->> 'b') FROM my_rows")).rows).toEqual([
    { sum: String(2n ** 255n - 1n), max: "1n" },
  ]);

  const db = drizzle(async (text, values) => runInPostgres({ text, values, rowMode: "array" }));
  const rows = toPgTable(sample, { schema });
  const expected = ROWS.map((row) => ({ ...row, source: "events" }));
  expect(await db.select().from(rows).orderBy(desc(rows.amount))).toEqual(expected.toReversed());
  expect(await db.select().from(rows).where(gt(rows.amount, 0n))).toEqual([expected[1]]);
});

test("a user's views and grants outlive a new column, a removed one, and the rebuilds", async () => {
  const { role } = await newRole("reader");
  const { worker } = await tokenIndexer();
  await runInPostgres(`CREATE VIEW rich AS SELECT address FROM account WHERE balance > 0;
    CREATE VIEW counted AS SELECT count(*) AS n FROM rich;
    CREATE MATERIALIZED VIEW kept AS SELECT * FROM rich; CREATE INDEX ON kept (address);
    GRANT USAGE ON SCHEMA ${schema} TO ${role}; GRANT SELECT ON account, counted, kept, freshness TO ${role}`);
  const asReader = async (sql) => (await runInPostgres(`SET ROLE ${role}; ${sql}`))[1].rows;
  const read = () => asReader("SELECT n, (SELECT count(*) FROM kept), (SELECT source FROM freshness) FROM counted");
  const before = await read();
  expect(Number(before[0].n)).toBeGreaterThan(0);

  for (const [columns, more, note] of [
    [(t) => ({ note: t.text() }), { note: "5" }, "5"],
    [(t) => ({ note: t.boolean() }), { note: true }, true],
    [() => ({}), {}, undefined],
  ]) {
    await worker.redeploy(tokenConfig(accountWith(columns), more));
    expect((await sync(worker)).ok).toBe(true);
    expect([await read(), (await asReader("SELECT * FROM account"))[0].note]).toEqual([before, note]);
  }
  expect(await query("SELECT 1 FROM pg_index WHERE indrelid = 'kept'::regclass")).toHaveLength(1);
});

describe("a swap", () => {
  const numbers = sqliteTable("numbers", { id: integer().primaryKey(), name: text() });

  async function rebuild(store, declared, id) {
    await store.write([...stage([declared]), ...staged([insert(declared, [{ id }])])]);
    await store.write(swap([declared]));
  }

  test("keeps a view that another role owns, or else says which is in the way and changes nothing", async () => {
    const [owner, analyst] = [await newRole("owner"), await newRole("analyst")];
    await runInPostgres(`CREATE SCHEMA ${schema} AUTHORIZATION ${owner.role}`);
    const store = storeAt(owner.url);
    await applySchema(store, [{ id: "mine", tables: [numbers] }]);
    await runInPostgres(`GRANT SELECT ON numbers TO ${analyst.role};
      CREATE VIEW tens AS SELECT id * 10 AS n, name FROM numbers; ALTER VIEW tens OWNER TO ${analyst.role}`);
    await rebuild(store, numbers, 2);
    expect(await query("SELECT n FROM tens")).toEqual([{ n: 20 }]);

    await expect(rebuild(store, sqliteTable("numbers", { id: integer().primaryKey() }), 3)).rejects.toThrow(
      "views tens",
    );
    expect(await query("SELECT n FROM tens")).toEqual([{ n: 20 }]);
  });

  test("of one source's part leaves the view whole while the other's still has a column's old type", async () => {
    const [old, retyped] = ["text", "bigint"].map((type) =>
      table("shared", (t) => ({ id: t.integer().primaryKey(), size: t[type]() })),
    );
    const store = testStore();
    const declare = (declared) =>
      applySchema(
        store,
        ["a", "b"].map((id) => ({
          id,
          tables: [storedTable(declared, id)],
          derivedTables: [storedTable(declared, id)],
        })),
      );
    await declare(old);
    await fill(old, "a", [{ id: 1, size: "large" }]);
    await fill(old, "b", [
      { id: 2, size: "7" },
      { id: 3, size: "small" },
    ]);
    await declare(retyped);
    const part = storedTable(retyped, "a");
    await store.write([...stage([part]), ...staged([insert(part, [{ id: 1, size: 9n }])])]);
    await store.write(swap([part]));
    expect(await query("SELECT size FROM shared ORDER BY id")).toEqual([{ size: "9" }, { size: "7" }, { size: null }]);
  });

  test("gives way to a long transaction of a direct reader", { tags: "slow" }, async () => {
    const store = storeAt(directUrl);
    await applySchema(store, [{ id: "mine", tables: [numbers] }]);
    await store.write(stage([numbers]));
    const reader = runInPostgres("SELECT count(*), pg_sleep(5) FROM numbers");
    await scheduler.wait(500);
    await expect(store.write(swap([numbers]))).rejects.toMatchObject({ kind: "transient" });
    expect(await openDatabase(store).$count(numbers)).toBe(0);
    await reader;
    await store.write(swap([numbers]));
    expect(await store.storedTables([`tidemark_staged_${getTableName(numbers)}`])).toEqual([]);
  });
});

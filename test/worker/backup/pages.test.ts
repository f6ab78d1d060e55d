import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { range, sumBy } from "es-toolkit";
import { expect, test } from "vitest";
import { readPage } from "../../../src/exports/backup/read-rows.ts";
import { defineConfig } from "../../../src/index.ts";
import { describeTable } from "../../../src/store/shape.ts";
import { insert } from "../../../src/store/write.ts";
import { bareSource } from "../support/bare-source.ts";
import { testStore } from "../support/database.ts";
import { deploy } from "../support/deployment.ts";

const notes = sqliteTable("notes", { seq: integer().primaryKey(), note: text() });

test("a backup reads each row about twice: for its size, and to copy it", async () => {
  const source = { ...bareSource("log", async () => ({ status: "idle" })), tables: [notes] };
  await (await deploy(defineConfig({ sources: [source] }))).fetch("/v1/status");
  const store = testStore();
  const rows = range(1_000).map((seq) => ({ seq, note: "x".repeat(84) }));
  await store.write([insert(notes, rows)]);

  let rowsRead = 0;
  async function read(queries) {
    const results = await store.read(queries);
    rowsRead += sumBy(results, ({ length }) => length);
    return results;
  }
  const copied = [];
  for (let cursor; cursor !== null; ) {
    const page = await readPage({ ...store, read }, { shape: describeTable(notes), fences: [], cursor }, 5_000);
    copied.push(...page.rows);
    cursor = page.next;
  }
  expect(copied).toEqual(rows.map(Object.values));
  expect(rowsRead).toBeLessThan(2.3 * rows.length);
});

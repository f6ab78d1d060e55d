// Copies all that a deployment stores, in D1, R2 and its objects, to plain data and back.
import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { expect } from "vitest";

const objectsOf = (config) => [
  ["COORDINATOR", "coordinator"],
  ["STREAM", "anonymous"],
  ["STREAM", "trusted"],
  ["METER", "anonymous"],
  ...config.sources.map(({ id }) => ["SOURCES", id]),
];

const inObject = ([namespace, name], work) =>
  runInDurableObject(env[namespace].getByName(name), (_, { storage }) => work(storage.kv));

export async function dumpStorage(config) {
  const { results: schema } = await env.DB.prepare(
    "SELECT type, name, sql FROM sqlite_schema WHERE sql NOTNULL AND name NOT GLOB '_cf_*' AND name NOT GLOB 'sqlite_*'",
  ).all();
  const storage = { schema: schema.map(({ sql }) => sql), rows: {}, bucket: {}, metadata: {}, objects: [] };
  for (const { name } of schema.filter(({ type }) => type === "table")) {
    storage.rows[name] = await env.DB.prepare(`SELECT * FROM "${name}"`).raw();
  }
  for (const { key } of (await env.FILES.list()).objects) {
    const file = await env.FILES.get(key);
    storage.bucket[key] = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
    storage.metadata[key] = { httpMetadata: { ...file.httpMetadata }, customMetadata: file.customMetadata };
  }
  for (const object of objectsOf(config))
    storage.objects.push([object, await inObject(object, (kv) => [...kv.list()])]);
  expect(JSON.parse(JSON.stringify(storage)), "what JSON keeps of the storage").toEqual(storage);
  return storage;
}

export async function loadStorage({ schema, rows, bucket, metadata, objects }) {
  const inserts = Object.entries(rows).flatMap(([table, own]) =>
    own.map((row) => env.DB.prepare(`INSERT INTO "${table}" VALUES (${row.map(() => "?")})`).bind(...row)),
  );
  await env.DB.batch([...schema.map((sql) => env.DB.prepare(sql)), ...inserts]);
  for (const [key, text] of Object.entries(bucket)) await env.FILES.put(key, text, metadata?.[key]);
  for (const [object, entries] of objects) await inObject(object, (kv) => entries.map((entry) => kv.put(...entry)));
}

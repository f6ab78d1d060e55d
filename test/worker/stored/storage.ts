// Copies all that a deployment stores, in its database, R2 and its objects, to plain data and back.
import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { isUtf8 } from "node:buffer";
import { expect } from "vitest";
import { control, onPostgres, schema as ownSchema, runInPostgres } from "../support/database.ts";

/** Each worker of a run has a schema of its own, so a recording names none. */
const SCHEMA_MARK = "{{schema}}";

const objectsOf = (config) => [
  ["COORDINATOR", "coordinator"],
  ["COORDINATOR", "alerts"],
  ["STREAM", "anonymous"],
  ["STREAM", "trusted"],
  ["METER", "anonymous"],
  ...config.sources.map(({ id }) => ["SOURCES", id]),
];

const inObject = ([namespace, name], work) =>
  runInDurableObject(env[namespace].getByName(name), (_, { storage }) => work(storage.kv));

/** A file's bytes as JSON: its text, or else `{base64}`. */
export const packFile = (bytes) => (isUtf8(bytes) ? bytes.toString() : { base64: bytes.toString("base64") });

export const unpackFile = (packed) => (packed.base64 ? Buffer.from(packed.base64, "base64") : packed);

async function dumpD1() {
  const { results: schema } = await env.DB.prepare(
    "SELECT type, name, sql FROM sqlite_schema WHERE sql NOTNULL AND name NOT GLOB '_cf_*' AND name NOT GLOB 'sqlite_*'",
  ).all();
  const rows = {};
  for (const { name } of schema.filter(({ type }) => type === "table")) {
    // A generated column takes no value.
    const { results: columns } = await env.DB.prepare(`PRAGMA table_info("${name}")`).all();
    rows[name] = await env.DB.prepare(`SELECT ${columns.map((column) => `"${column.name}"`)} FROM "${name}"`).raw();
  }
  return { schema: schema.map(({ sql }) => sql), rows };
}

async function loadD1({ schema, rows }) {
  const inserts = Object.entries(rows).flatMap(([table, own]) =>
    own.map((row) => env.DB.prepare(`INSERT INTO "${table}" VALUES (${row.map(() => "?")})`).bind(...row)),
  );
  await env.DB.batch([...schema.map((sql) => env.DB.prepare(sql)), ...inserts]);
}

const dumpPostgres = async () => ({ postgres: (await control("dump", ownSchema)).replaceAll(ownSchema, SCHEMA_MARK) });

const loadPostgres = ({ postgres }) => runInPostgres(postgres.replaceAll(SCHEMA_MARK, ownSchema));

export async function dumpStorage(config) {
  const storage = { ...(await (onPostgres ? dumpPostgres() : dumpD1())), bucket: {}, metadata: {}, objects: [] };
  for (const { key } of (await env.FILES.list()).objects) {
    const file = await env.FILES.get(key);
    storage.bucket[key] = packFile(Buffer.from(await file.arrayBuffer()));
    storage.metadata[key] = { httpMetadata: { ...file.httpMetadata }, customMetadata: file.customMetadata };
  }
  for (const object of objectsOf(config))
    storage.objects.push([object, await inObject(object, (kv) => [...kv.list()])]);
  expect(JSON.parse(JSON.stringify(storage)), "what JSON keeps of the storage").toEqual(storage);
  return storage;
}

export async function loadStorage(storage) {
  const { bucket, metadata, objects } = storage;
  await (storage.postgres ? loadPostgres(storage) : loadD1(storage));
  for (const [key, file] of Object.entries(bucket)) await env.FILES.put(key, unpackFile(file), metadata?.[key]);
  for (const [object, entries] of objects) await inObject(object, (kv) => entries.map((entry) => kv.put(...entry)));
}

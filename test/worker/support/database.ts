// The database under test, past the Worker and its counters: D1, or Postgres if the run has started one.
import { env } from "cloudflare:workers";
import { isEqual } from "es-toolkit";
import pg from "pg";
import { inject } from "vitest";
import { postgres } from "../../../src/postgres.ts";
import { openStore } from "../../../src/store/open.ts";
import { cellReader, literal } from "../../../src/store/postgres/values.ts";

const server = inject("postgres");

export const onPostgres = server !== undefined;

export const { directUrl, hasPooler } = server ?? {};

/** Has postgres-server.ts carry out one of its actions. */
export const control = async (...action) =>
  (await fetch(server.controlUrl, { method: "POST", body: JSON.stringify(action) })).json();

/** Test files run side by side on one server, each worker in a schema of its own. */
export const schema = `test_${crypto.randomUUID().slice(0, 8)}`;

/** What a config and its variables need in order to use the database under test. */
export const storeOption = () => (onPostgres ? postgres({ urlVar: "DATABASE_URL", schema }) : undefined);
export const storeVariables = onPostgres ? { DATABASE_URL: server.url } : {};

export const NO_DATABASE = { DB: undefined, DATABASE_URL: undefined };

export const testStore = (options) => openStore(storeOption(), { ...env, ...storeVariables }, options);

/** Runs SQL on a connection of its own, since a hook may call from within any object. Gives the driver's result. */
export async function runInPostgres(text, types = undefined) {
  const client = new pg.Client({ connectionString: directUrl, options: `-c search_path=${schema},public`, types });
  // In workerd the driver reports even an orderly close as an error.
  await client.on("error", () => {}).connect();
  try {
    return await client.query(text);
  } finally {
    await client.end();
  }
}

/** Rows as objects, with cells as D1 has them on either store. Each `?` stands for one of the values. */
export async function query(sql, ...values) {
  if (!onPostgres) {
    const statement = env.DB.prepare(sql).bind(...values);
    return (await statement.all()).results;
  }
  // SQLite gives the rows of a whole table by their key, which in these tests comes first.
  const ordered = /^SELECT \* FROM \S+$/.test(sql) ? `${sql} ORDER BY 1` : sql;
  const text = ordered.replace(/'[^']*'|\?/g, (token) => (token === "?" ? literal(values.shift()) : token));
  const { rows, fields } = await runInPostgres(text, { getTypeParser: () => String });
  for (const field of fields) {
    const read = cellReader(field);
    // A 256-bit integer comes as a direct reader sees it: digits alone.
    const isBigint = field.dataTypeID === pg.types.builtins.NUMERIC && field.dataTypeModifier > 0;
    if (!isBigint) for (const row of rows) row[field.name] &&= read(row[field.name]);
  }
  return rows;
}

/** The names of the tables, and with `withViews` those of the views too. */
export async function tableNames({ withViews = false } = {}) {
  const listed = await query(
    onPostgres
      ? `SELECT table_name AS name, table_type AS type FROM information_schema.tables WHERE table_schema = '${schema}'`
      : "SELECT name, type FROM sqlite_schema WHERE name NOT GLOB '_cf_*' AND name NOT GLOB 'sqlite_*'",
  );
  return listed.filter(({ type }) => (withViews ? /table|view/i : /table/i).test(type)).map(({ name }) => name);
}

/**
 * Copies every table, and gives what puts the copy back, as Time Travel or a failover to an older copy does.
 * With `withSchema`, that also undoes the creating, changing and dropping of tables.
 */
export async function backUp({ withSchema = false } = {}) {
  if (onPostgres && withSchema) {
    const dump = await control("dump", schema);
    return () => runInPostgres(`DROP SCHEMA ${schema} CASCADE; ${dump}`);
  }
  const names = await tableNames();
  if (onPostgres) {
    const copies = names.map((name) => `(SELECT coalesce(json_agg(t::text), '[]') FROM "${name}" t)`);
    const { rows } = await runInPostgres(`SELECT to_json(ARRAY[${copies}]) AS copies`);
    const statements = names.map(
      (name, place) => `DELETE FROM "${name}"; INSERT INTO "${name}" SELECT (row::"${name}").*
        FROM json_array_elements_text(${pg.escapeLiteral(JSON.stringify(rows[0].copies[place]))}) AS row`,
    );
    return () => runInPostgres(["LOCK tidemark_schema", ...statements].join(";"));
  }
  const definitions = () =>
    query(
      "SELECT type, name, sql FROM sqlite_schema WHERE sql IS NOT NULL AND name NOT GLOB '_cf_*' AND name NOT GLOB 'sqlite_*'",
    );
  const saved = withSchema ? await definitions() : [];
  const copies = await env.DB.batch(names.map((name) => env.DB.prepare(`SELECT * FROM "${name}"`)));
  const statements = names.flatMap((name, place) => [
    env.DB.prepare(`DELETE FROM "${name}"`),
    ...copies[place].results
      .map(Object.values)
      .map((row) => env.DB.prepare(`INSERT INTO "${name}" VALUES (${row.map(() => "?")})`).bind(...row)),
  ]);
  return async () => {
    const current = withSchema ? await definitions() : [];
    const drops = current.map(({ type, name }) => `DROP ${type} IF EXISTS "${name}"`);
    const changes = isEqual(current, saved) ? [] : [...drops, ...saved.map(({ sql }) => sql)];
    await env.DB.batch([...changes.map((sql) => env.DB.prepare(sql)), ...statements]);
  };
}

/** A transaction of an object that has just been ended may still be under way, so this waits its turn as a change does. */
export async function wipePostgres() {
  const lock = `DO $$ BEGIN LOCK tidemark_schema; EXCEPTION WHEN undefined_table THEN END $$`;
  if (onPostgres) await runInPostgres(`${lock}; DROP SCHEMA IF EXISTS ${schema} CASCADE`);
}

// Runs once, in Node, before suites that keep their data in Postgres. TEST_STORE=pgbouncer puts a pooler in between.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { findProgram, startPostgres } from "../../support/postgres.ts";
import { startProxy } from "../../support/postgres-proxy.ts";

/** SQLite's function, with which tests damage a field of stored JSON. */
const jsonSet = (type) => `CREATE FUNCTION json_set(json, text, ${type}) RETURNS json
  RETURN jsonb_set($1::jsonb, string_to_array(substr($2, 3), '.'), to_jsonb($3))::json`;

export default async function setup(project) {
  const server = await startPostgres();
  server.query(["text", "bigint"].map(jsonSet).join(";"));
  const servers = new Map([[server.url, server]]);
  const proxies = new Map();

  // What a test in workerd may ask for, through `control` of database.ts.
  const actions = {
    pooler: () => server.startPooler(),
    async server() {
      const another = await startPostgres();
      servers.set(another.url, another);
      return another.url;
    },
    dump: (schema) => server.dump(schema),
    restart: (url) => servers.get(url).restart(),
    async proxy() {
      const { url, state } = await startProxy(server.url);
      proxies.set(url, state);
      return url;
    },
    proxyState: (url, changes) => Object.assign(proxies.get(url), changes),
  };
  const control = createServer(async (request, response) => {
    const [action, ...input] = await json(request);
    response.end(JSON.stringify((await actions[action](...input)) ?? null));
  });
  await once(control.listen(0, "127.0.0.1").unref(), "listening");

  const url = process.env.TEST_STORE === "pgbouncer" ? await server.startPooler() : server.url;
  const controlUrl = `http://127.0.0.1:${control.address().port}`;
  const hasPooler = findProgram("pgbouncer") !== undefined;
  if (!hasPooler) console.warn("Notice: PgBouncer is not installed, so the tests behind it are skipped.");
  project.provide("postgres", { url, directUrl: server.url, controlUrl, hasPooler });
  return () => {
    for (const one of servers.values()) one[Symbol.dispose]();
  };
}

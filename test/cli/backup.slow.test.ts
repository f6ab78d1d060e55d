// @module-tag slow
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { attempt } from "es-toolkit";
import { expect, test } from "vitest";
import { variablesFor } from "../../src/sim/exchange/demo.ts";
import { findProgram, startPostgres } from "../support/postgres.ts";
import { networks } from "./support/chain.ts";
import { get } from "./support/instance.ts";
import { project, start, tidemark, URL_PRINTED, until } from "./support/process.ts";

const ADMIN_TOKEN = "the-admin-token-of-this-test";

const config = (store) => `import { defineConfig } from "tidemark";
  import { exchange } from "tidemark/exchange";
  import { postgres } from "tidemark/postgres";
  export default defineConfig({ ...exchange(), store: ${store} });`;

async function serve(options, ...flags) {
  const server = start(["schedule", "--port", "0", ...flags], options);
  return { server, url: (await server.printed(URL_PRINTED))[0] };
}

async function lists(url) {
  const read = async (name) => {
    const response = await fetch(`${url}/v1/exchange/${name}?limit=500`, {
      headers: { Authorization: `Bearer ${ADMIN_TOKEN}` },
    });
    return (await response.json()).items;
  };
  return Promise.all(["orders", "fills", "positions", "events", "vaults"].map(read));
}

const filesIn = (folder) => attempt(() => readdirSync(join(folder, "data")))[1] ?? [];

test.skipIf(!findProgram("initdb"))(
  "a deployment moves from D1 to Postgres through kill -9 of both commands",
  async () => {
    using database = await startPostgres();
    const [cwd, node] = await Promise.all([project(), networks.mount("exchange", { accounts: 20 })]);
    const { seq } = await node.act("trade", { records: 8_000 });
    await node.act("moveMoney", { events: 30 });
    const variables = await variablesFor(node);
    const options = { cwd, env: { ...variables, ADMIN_TOKEN, DATABASE_URL: database.url } };
    const folder = join(cwd, "copy");
    writeFileSync(join(cwd, "tidemark.config.ts"), config("undefined"));

    const old = await serve(options);
    await until(async () => (await get(`${old.url}/health`))?.sources.every(({ ok }) => ok));
    const before = await lists(old.url);
    expect(before[0]).toHaveLength(500);
    const withoutToken = await tidemark(`backup copy --url ${old.url}`, { cwd, env: { ADMIN_TOKEN: "wrong" } });
    expect([withoutToken.code, filesIn(folder)]).toEqual([2, []]);

    const cut = start(["backup", "copy", "--url", old.url], options);
    await cut.printed(/copying/);
    await cut.killGroup();
    expect(await tidemark("restore copy", options)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("incomplete"),
    });
    expect(await tidemark(`backup copy --url ${old.url}`, options)).toMatchObject({ code: 0 });
    await old.server.killGroup();

    const files = filesIn(folder).map((name) => readFileSync(join(folder, "data", name)));
    const text = [
      readFileSync(join(folder, "backup.json")),
      ...files.map((file) => attempt(() => gunzipSync(file))[1] ?? file),
    ].join();
    const secrets = Object.entries(options.env).filter(([name]) => /URL|TOKEN|SECRET/.test(name));
    for (const [name, value] of secrets) expect(text.includes(value), name).toBe(false);

    writeFileSync(join(cwd, "tidemark.config.ts"), config('postgres({ urlVar: "DATABASE_URL" })'));
    const gone = Object.keys(variables).flatMap((name) => (/URL/.test(name) ? [[name, "http://127.0.0.1:1"]] : []));
    Object.assign(options.env, Object.fromEntries(gone));
    const interrupted = start(["restore", "copy"], options);
    await interrupted.printed(/restoring/);
    await interrupted.killGroup();
    expect(await tidemark("health", options)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("being restored"),
    });
    expect(await tidemark("restore copy", options)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("2 sources"),
    });
    expect(await tidemark("restore copy", options)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("holds data"),
    });

    const moved = await serve(options);
    expect(await lists(moved.url)).toEqual(before);
    expect((await get(`${moved.url}/health/engine`)).sources[0].cursor).toBe(seq);
  },
);

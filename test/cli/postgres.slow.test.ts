// @module-tag slow
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { findProgram, startPostgres } from "../support/postgres.ts";
import { configText, supplyNode } from "./support/chain.ts";
import { get, getWithRetries } from "./support/instance.ts";
import { launch, project, ROOT, start, tidemark, URL_PRINTED, until } from "./support/process.ts";

let server;

const HYPERDRIVE = '\n[[hyperdrive]]\nbinding = "POOL"\nid = "0123456789abcdef0123456789abcdef"\n';

const RUN = "run --from 2026-06-01 --to 2026-06-05";

/** A project without a D1 binding. */
async function projectOn(options, variables, moreToml = "") {
  const cwd = await project();
  const config = configText().replace("sources:", `store: postgres(${JSON.stringify(options)}), sources:`);
  writeFileSync(join(cwd, "tidemark.config.ts"), `import { postgres } from "tidemark/postgres";\n${config}`);
  const toml = readFileSync(join(cwd, "wrangler.toml"), "utf8").replace(/\[\[d1_databases\]\][^[]*/, "");
  writeFileSync(join(cwd, "wrangler.toml"), toml + moreToml);
  const lines = Object.entries(variables).map(([name, value]) => `${name}=${value}`);
  writeFileSync(join(cwd, ".env"), lines.join("\n"));
  return cwd;
}

/** A checkout has no built package for wrangler to import. */
function buildFromCheckout(cwd) {
  const toml = readFileSync(join(cwd, "wrangler.toml"), "utf8").replaceAll("node_modules/tidemark", ROOT);
  const sources = { tidemark: "index", "tidemark/postgres": "postgres", "tidemark/worker": "worker" };
  const aliases = Object.entries(sources).map(([name, file]) => `"${name}" = "${ROOT}/src/${file}.ts"`);
  writeFileSync(join(cwd, "wrangler.toml"), [toml, "[alias]", ...aliases].join("\n"));
}

const countIn = (table) => Number(server.query(`SELECT count(*) FROM ${table}`)[0][0]);

describe.skipIf(!findProgram("initdb"))("on Postgres", () => {
  // Not at the top of the file, which also runs when every test is skipped, and then no hook would stop it.
  beforeAll(async () => {
    server = await startPostgres();
    return server[Symbol.dispose];
  });

  test("db migrate, run and drop work by a URL", async () => {
    const cwd = await projectOn({ urlVar: "PG" }, { PG: server.url, MAIN_RPC_URLS: (await supplyNode()).url });
    expect(await tidemark("db migrate", { cwd })).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("applied 1"),
    });
    expect(await tidemark(RUN, { cwd })).toMatchObject({ code: 0 });
    expect(countIn("tidemark.observations")).toBe(5);
    expect(await tidemark("drop main --yes", { cwd })).toMatchObject({ code: 0 });
    expect(countIn("tidemark.tidemark_points")).toBe(0);
  });

  test("dev keeps a simulation out of it, turns real by Hyperdrive's local URL, and leaves no connection", async () => {
    const local = { CLOUDFLARE_HYPERDRIVE_LOCAL_CONNECTION_STRING_POOL: `${server.url}?application_name=dev` };
    const cwd = await projectOn({ hyperdrive: "POOL", schema: "my-own" }, local, HYPERDRIVE);
    const dev = start(["dev", "--port", "0"], { cwd });
    const [url] = await dev.printed(URL_PRINTED);
    await until(async () => (await get(`${url}/health`))?.ok);
    expect(dev.output.stderr).toContain("not in Postgres");
    expect(countIn("pg_namespace WHERE nspname = 'my-own'")).toBe(0);

    writeFileSync(join(cwd, ".env"), `\nMAIN_RPC_URLS=${(await supplyNode()).url}`, { flag: "a" });
    await until(() => get(`${url}/health`).then((health) => health?.ok && !health.simulated));
    const answers = await Promise.all(Array.from({ length: 50 }, () => get(`${url}/v1/series/supply?limit=1000`)));
    expect(new Set(answers.map(({ points }) => points.length))).toEqual(new Set([countIn('"my-own".observations')]));
    await until(() => countIn("pg_stat_activity WHERE application_name = 'dev'") === 0);
    await dev.killGroup("SIGINT");
    expect(dev.output.stderr).not.toMatch(/error|exception/i);
  });

  test("wrangler builds the Worker, with the URL as a secret and no D1", async () => {
    const cwd = await projectOn({ urlVar: "PG" }, { PG: "postgres://me:0f3a9c1b@db.example.com/indexer" });
    buildFromCheckout(cwd);
    const { code, stdout, stderr } = await tidemark("deploy --dry-run", { cwd });
    expect(code, stderr).toBe(0);
    expect(stdout).toMatch(/env\.PG /);
    expect(stdout + stderr).not.toMatch(/env\.DB|0f3a9c1b/);
  });

  test("the driver works in wrangler's own build, with a password", async () => {
    server.query("CREATE ROLE app LOGIN SUPERUSER PASSWORD 'the-password'");
    const PG = server.url.replace("postgres@", "app:the-password@");
    const cwd = await projectOn({ urlVar: "PG", schema: "built" }, { PG, MAIN_RPC_URLS: (await supplyNode()).url });
    buildFromCheckout(cwd);
    const wrangler = join(ROOT, "node_modules/wrangler/bin/wrangler.js");
    const env = { CLOUDFLARE_CF_FETCH_ENABLED: "false" };
    const dev = launch(process.execPath, [wrangler, "dev", "--ip=127.0.0.1", "--port=0", "--inspector-port=0"], {
      cwd,
      env,
    });
    const [url] = await dev.printed(URL_PRINTED);
    expect(await getWithRetries(`${url}/v1/status`)).toMatchObject({ sources: [{ id: "main" }] });
    expect(server.query("SELECT source, stale FROM built.freshness")).toEqual([["main", "t"]]);
    await dev.killGroup();
  });
});

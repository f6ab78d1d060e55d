// Wrangler is replaced by a recorder, and configs are not bundled. `deploy.slow.test.ts` does a real dry run.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { afterEach, describe, expect, test, vi } from "vitest";
import lending from "../../examples/lending.config.ts";
import { runWrangler } from "../../src/cli/deploy/wrangler.ts";
import { loadConfig } from "../../src/cli/local/bundle.ts";
import { evm } from "../../src/index.ts";
import { postgres } from "../../src/postgres.ts";
import { SUPPLY } from "./support/chain.ts";
import { command } from "./support/in-process.ts";
import { project, scratch } from "./support/process.ts";

vi.mock("../../src/cli/deploy/wrangler.ts");
vi.mock("../../src/cli/local/bundle.ts");
vi.mock("../../src/cli/temporary-folder.ts", () => ({ temporaryFolder: () => scratch() }));
afterEach(() => vi.restoreAllMocks());

const CONFIG = { sources: [evm({ id: "main", chainId: 1, rpcUrlsVar: "MAIN_RPC_URLS", series: [SUPPLY] })] };

const PRODUCTION =
  "MAIN_RPC_URLS=https://rpc.example/live\nHEARTBEAT_URL=https://ping.example/live\nCLOUDFLARE_PLAN=free\n";
const STAGING = "MAIN_RPC_URLS=https://rpc.example/staging\n";

/** `edit` changes wrangler.toml. The result has what wrangler was given, if it was run. */
async function deploy(line, { files, env, config = CONFIG, edit = (text) => text } = {}) {
  const cwd = await project();
  vi.mocked(loadConfig).mockResolvedValue(config);
  const toml = edit(readFileSync(join(cwd, "wrangler.toml"), "utf8"));
  const all = { ".env": PRODUCTION, ".env.staging": STAGING, "wrangler.toml": toml, ...files };
  for (const [file, text] of Object.entries(all)) writeFileSync(join(cwd, file), text);

  const given = {};
  vi.mocked(runWrangler).mockImplementation(async (args) => {
    const read = (flag) => readFileSync(args[args.indexOf(flag) + 1], "utf8");
    const secrets = args.includes("--secrets-file") ? JSON.parse(read("--secrets-file")) : {};
    Object.assign(given, { args, secrets, config: read("--config") });
    return 0;
  });
  return { ...(await command(line, { cwd, env })), ...given, cwd };
}

function expectRefusal({ code, stdout, stderr, args }, message) {
  expect({ code, stdout, args }).toEqual({ code: 2, stdout: "", args: undefined });
  expect(stderr).toMatch(message);
}

test("it is a dry run when npm has kept --dry-run to itself", async () => {
  expect((await deploy("deploy", { env: { npm_config_dry_run: "true" } })).args).toContain("--dry-run");
  expect((await deploy("deploy")).args).not.toContain("--dry-run");
});

test("a bad setting is refused before wrangler runs", async () => {
  expectRefusal(await deploy("deploy --dry-run", { env: { MAIN_RPC_URLS: "127.0.0.1/key" } }), "Entry 1 of MAIN_RPC");
});

test("an alert's webhook must be set, and is uploaded as a secret whatever its name", async () => {
  const config = { ...CONFIG, alerts: [{ id: "low", series: "supply", below: 1, webhookVar: "SLACK" }] };
  expectRefusal(await deploy("deploy", { config }), "SLACK is not set");
  const SLACK = "https://hooks.example/key";
  expect((await deploy("deploy", { config, env: { SLACK } })).secrets).toMatchObject({ SLACK });
});

test("a misspelt endpoint variable is named", async () => {
  const { stderr } = await deploy("deploy --dry-run", { files: { ".env": "MAIN_RPC_URL=https://rpc.example" } });
  expect(stderr).toContain("MAIN_RPC_URL is set, but the config reads MAIN_RPC_URLS");
});

describe("with Postgres", () => {
  const URL = "postgres://me:the-password@db.example.com/indexer";
  const config = { ...CONFIG, store: postgres({ urlVar: "PG" }) };
  const files = { ".env": `${PRODUCTION}PG=${URL}` };

  test("the URL is uploaded as a secret", async () => {
    const { secrets, args, stdout } = await deploy("deploy", { config, files });
    expect([secrets.PG, stdout.includes("the-password")]).toEqual([URL, false]);
    expect(args).toContain("--var=DEPLOYED:true");
  });

  test.each([
    ["postgres://me@localhost/indexer", "PG is at localhost"],
    ["postgres://me@10.0.0.5/indexer", "PG is at a private address"],
    ["db.example.com/indexer", "PG is not a URL"],
    [URL.replace("me:", "other:"), "PG names production's database"],
  ])("%s is refused", async (url, message) => {
    const staging = { ...files, ".env.staging": `${STAGING}PG=${url}` };
    expectRefusal(await deploy("deploy --env staging", { config, files: staging }), message);
  });

  test("each environment needs a Hyperdrive of its own", async () => {
    const config = { ...CONFIG, store: postgres({ hyperdrive: "POOL" }) };
    const bound = (...sections) => ({
      config,
      edit: (toml) => toml + sections.map((section) => `\n[[${section}]]\nbinding = "POOL"\nid = "one"\n`).join(""),
    });
    expectRefusal(await deploy("deploy", { config }), "binds no Hyperdrive as POOL");
    expect((await deploy("deploy", bound("hyperdrive"))).code).toBe(0);
    expectRefusal(await deploy("deploy --env staging", bound("hyperdrive")), "POOL in this environment");
    const both = bound("hyperdrive", "env.staging.hyperdrive");
    expectRefusal(await deploy("deploy --env staging", both), "production's Hyperdrive");
  });
});

describe("a named environment", () => {
  test.each([
    ["deploy --env staging", {}],
    ["deploy -e=staging", {}],
    ["deploy -- --env staging", {}],
    ["deploy -- --message v1 -e staging", {}],
    ["deploy -- --env=staging", {}],
    ["deploy", { env: { CLOUDFLARE_ENV: "staging" } }],
    ["deploy", { env: { npm_config_env: "staging" } }],
    ["deploy", { files: { ".env": `${PRODUCTION}CLOUDFLARE_ENV=staging` } }],
    ["deploy", { files: { ".env.local": "COLOR=#fff\nCLOUDFLARE_ENV=staging" } }],
    ["deploy -- --env-file ci", { files: { ci: "CLOUDFLARE_ENV=staging" } }],
  ])("gets only its own secrets from `%s` with %j", async (line, { env, files }) => {
    const { args, secrets } = await deploy(line, { files, env: { ADMIN_TOKEN: "production's", ...env } });
    expect(secrets).toEqual({ MAIN_RPC_URLS: "https://rpc.example/staging", CLOUDFLARE_PLAN: "free" });
    expect(args.filter((arg) => /^(-e|--env)(=|$)/.test(arg))).toEqual(["--env=staging"]);
  });

  test("gets resources of its own, and none of production's ids, routes or variables", async () => {
    const edit = (text) =>
      `routes = ["index.example/*"]\n${text}\n[vars]\nMAX_LAG = "9h"`.replace('"DB"', '"DB"\ndatabase_id = "live-id"');
    const { config, cwd } = await deploy("deploy --env staging", { edit });
    const { name, env, routes, ratelimits, durable_objects } = JSON.parse(config);
    expect(env.staging).toMatchObject({
      d1_databases: [{ binding: "DB", database_name: `${name}-staging` }],
      r2_buckets: [{ binding: "FILES", bucket_name: `${name}-staging` }],
      ratelimits: [{ name: "RATE_LIMIT", namespace_id: expect.stringMatching(/^\d+$/) }],
      durable_objects,
    });
    expect(env.staging.ratelimits[0].namespace_id).not.toBe(ratelimits[0].namespace_id);
    expect(JSON.stringify(env)).not.toMatch(/live-id|MAX_LAG/);
    expect(routes).toBeUndefined();
    expect(readdirSync(cwd).filter((file) => file.includes("wrangler"))).toEqual(["wrangler.toml"]);
  });

  test("keeps what its own section sets, and takes from the process what --secret names", async () => {
    const own =
      '\n[env.staging]\nvars = { MAX_LAG = "9h" }\nr2_buckets = [{ binding = "FILES", bucket_name = "mine" }]';
    const { config, secrets } = await deploy("deploy --env staging --secret ADMIN_TOKEN", {
      edit: (text) => text + own,
      env: { ADMIN_TOKEN: "from CI" },
    });
    expect(JSON.parse(config).env.staging).toMatchObject({
      vars: { MAX_LAG: "9h" },
      r2_buckets: [{ bucket_name: "mine" }],
      d1_databases: [{ binding: "DB" }],
    });
    expect(secrets.ADMIN_TOKEN).toBe("from CI");
  });

  const sharedDatabase = (text) =>
    `${text.replace('"DB"', '"DB"\ndatabase_id = "1"')}\n[[env.staging.d1_databases]]\nbinding = "DB"\ndatabase_id = "1"`;

  test.each([
    ["deploy --env qa", {}, "There is no .env.qa"],
    ["deploy --env=", {}, '--env is ""'],
    ["deploy --env ../x", {}, "expected a name"],
    ["deploy --env staging -- --env qa", {}, "staging and qa"],
    ["deploy staging", { env: { npm_config_env: "true" } }, "npm run deploy -- --env NAME"],
    ["deploy --env staging", { files: { ".env.staging": PRODUCTION } }, "HEARTBEAT_URL is the one in .env"],
    ["deploy --env staging", { edit: sharedDatabase }, "names production's database 1"],
  ])("is refused for `%s` with %j", async (line, options, message) => {
    expectRefusal(await deploy(line, options), message);
  });
});

describe("what Cloudflare cannot reach", () => {
  test.each([
    ["MAIN_RPC_URLS", "https://rpc.example,http://127.0.0.1:8545/s3cret", "Entry 2 of MAIN_RPC_URLS is at an IP"],
    ["MAIN_RPC_URLS", "https://203.0.113.7/s3cret", "an IP address"],
    ["MAIN_RPC_URLS", "http://[::1]:8545", "an IP address"],
    ["MAIN_RPC_URLS", "http://0x7f.1", "an IP address"],
    ["MAIN_RPC_URLS", "http://user:s3cret@LOCALHOST.:8545", "localhost"],
    ["MAIN_RPC_URLS", "http://geth:8545", "a private network"],
    ["HEARTBEAT_URL", "http://host.docker.internal/s3cret", "HEARTBEAT_URL is at a name on a private network"],
    ["DASHBOARD_REVALIDATE_URL", "http://app.localhost:3000", "DASHBOARD_REVALIDATE_URL"],
    ["CANTON_OAUTH_TOKEN_URL", "https://keycloak.svc.cluster.local", "CANTON_OAUTH_TOKEN_URL"],
  ])("%s=%s is refused", async (name, value, message) => {
    const result = await deploy("deploy --dry-run", { env: { [name]: value } });
    expectRefusal(result, message);
    expect(result.stderr).not.toContain("s3cret");
  });

  test("is refused among the variables of wrangler.toml too", async () => {
    const edit = (text) => `${text}\n[vars]\nDUNE_API_URL = "http://localhost:1"`;
    expectRefusal(await deploy("deploy", { edit }), "DUNE_API_URL is at localhost");
  });

  test("does not include a public name, or a variable that is not uploaded", async () => {
    const env = { MAIN_RPC_URLS: "https://localhost.local.example:8545", DATABASE_URL: "http://localhost" };
    expect((await deploy("deploy", { env })).code).toBe(0);
  });

  test("does not include a Worker on the same zone, even if wrangler.toml lacks the flag for that", async () => {
    expect((await deploy("deploy")).config).toContain('["global_fetch_strictly_public"]');
    const { args } = await deploy("deploy", { edit: (text) => text.replace(/global_fetch\w+/, "nodejs_compat") });
    expect(args.join(" ")).toContain("flags=nodejs_compat --compatibility-flags=global_fetch_strictly_public");
  });
});

describe("without CLOUDFLARE_PLAN", () => {
  const files = { ".env": STAGING };

  test("a deploy is refused, and a dry run says that it would be", async () => {
    expectRefusal(await deploy("deploy", { files }), "CLOUDFLARE_PLAN is not set");
    const { code, stderr } = await deploy("deploy --dry-run", { files });
    expect({ code, stderr }).toEqual({ code: 0, stderr: expect.stringContaining("a real deploy needs it") });
  });

  test("a terminal is asked, and the answer uploaded", async () => {
    const stdin = Object.assign(new PassThrough(), { isTTY: true });
    vi.spyOn(process, "stdin", "get").mockReturnValue(stdin);
    stdin.write("free\n");
    expect((await deploy("deploy", { files })).secrets.CLOUDFLARE_PLAN).toBe("free");
  });
});

describe("a Soroban source", () => {
  const { startLedger } = lending.sources[0];
  const NODES = { STELLAR_RPC_URLS: "https://a.example,https://b.example" };

  /** Each node answers with the next of `oldest`, and fails once they are used up. */
  async function notes(env, ...oldest) {
    vi.spyOn(globalThis, "fetch").mockImplementation(async () =>
      oldest.length > 0
        ? Response.json({ result: { oldestLedger: oldest.shift() } })
        : new Response("", { status: 502 }),
    );
    const { code, stderr } = await deploy("deploy", { config: lending, env });
    expect(code).toBe(0);
    return stderr;
  }

  test("is said to need an archive when every node has dropped its start ledger, or none says", async () => {
    expect(await notes(NODES, startLedger + 9, startLedger + 1)).toMatch(
      new RegExp(`from ${startLedger + 1} on.* will halt. Set STELLAR_ARCHIVE_RPC_URLS`),
    );
    expect(await notes(NODES)).toMatch(/will halt if startLedger \d+ is older. Set STELLAR_ARCHIVE_RPC_URLS/);
  });

  test("gets no note when a node still has that ledger, or an archive is set", async () => {
    expect(await notes(NODES, startLedger + 1, startLedger)).toBe("");
    expect(await notes({ ...NODES, STELLAR_ARCHIVE_RPC_URLS: "https://c.example" })).toBe("");
  });
});

// @module-tag slow
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { expect, test } from "vitest";
import { importWrangler } from "../../src/cli/local/project.ts";
import { TOKEN } from "../../src/sim/evm/logs/spec.ts";
import { networks } from "./support/chain.ts";
import { getWithRetries } from "./support/instance.ts";
import { launch, project, ROOT, scratch, start, URL_PRINTED, until } from "./support/process.ts";

const WRANGLER = join(ROOT, "node_modules/wrangler/bin/wrangler.js");

/** `run` is another number after each replay. */
const CONFIG = `import { defineConfig, evm, evmEvents, table } from "tidemark";
import { erc20Abi, getAddress } from "viem";
import { weight } from "./helpers.ts";

const total = table("total", (t) => ({ id: t.text().primaryKey(), weight: t.integer(), run: t.real() }));
const token = evmEvents({
  id: "token", chainId: 1, rpcUrlsVar: "RPC_URLS", maxLag: "1h",
  contracts: { Token: { abi: erc20Abi, address: "${TOKEN}", startBlock: 1000 } },
  tables: { total },
  on: {
    "Token:Transfer": async ({ event, context }) => {
      const row = { id: getAddress(event.log.address), weight: weight(), run: Math.random() };
      await context.db.insert(total).values(row).onConflictDoNothing();
    },
  },
});
export default defineConfig({ sources: [token] });
`;

const OTHER_SOURCE = `evm({ id: "other", chainId: 1, rpcUrlsVar: "RPC_URLS", interval: "1d",
  series: [{ id: "supply", address: getAddress("${TOKEN}"), call: "function totalSupply() view returns (uint256)", decimals: 0 }] })`;

/** A comment, a name, the layout, a source and a route. */
const HARMLESS = CONFIG.replace("const row", "// A note.\nconst\nrow")
  .replace(/\brow\b/g, "first")
  .replace(
    "[token] }",
    `[token, ${OTHER_SOURCE}], routes: (api) => api.get("/w", (c) => c.json([weight(), getAddress("${TOKEN}")])) }`,
  );

async function inMiniflare(cwd, folder, bindings) {
  const wrangler = await importWrangler();
  const config = wrangler.unstable_readConfig({ config: join(cwd, "wrangler.toml") });
  const { workerOptions } = wrangler.unstable_getMiniflareWorkerOptions(config);
  const files = ["tidemark.worker.js", ...readdirSync(folder).filter((name) => name.endsWith(".sql"))];
  const modules = files.map((name, index) => ({ type: index === 0 ? "ESModule" : "Text", path: join(folder, name) }));
  const worker = {
    ...workerOptions,
    assets: undefined,
    modulesRules: undefined,
    modules,
    modulesRoot: folder,
    bindings,
  };
  const options = {
    host: "127.0.0.1",
    port: 0,
    cf: false,
    resourcePersistencePath: join(cwd, "state"),
    workers: [worker],
  };
  const miniflare = new Miniflare(convertV4MiniflareOptions(options));
  return { url: (await miniflare.ready).origin, stop: () => miniflare.dispose() };
}

const served = async (child) => ({
  url: (await child.printed(URL_PRINTED))[0],
  stop: () => child.killGroup("SIGTERM"),
});

const OFFLINE = { CLOUDFLARE_CF_FETCH_ENABLED: "false", WRANGLER_HIDE_BANNER: "true" };

const RUNNERS = {
  "tidemark dev": (cwd) => served(start(["dev", "--port", "0"], { cwd })),

  "wrangler dev": (cwd) => {
    const args = [WRANGLER, "dev", "--ip=127.0.0.1", "--port=0", "--inspector-port=0"];
    return served(launch(process.execPath, args, { cwd, env: OFFLINE }));
  },

  async "the bundle of wrangler deploy"(cwd, variables) {
    const folder = scratch();
    const built = launch(process.execPath, [WRANGLER, "deploy", "--dry-run", "--outdir", folder], {
      cwd,
      env: OFFLINE,
    });
    expect(await built.ended).toMatchObject({ code: 0 });
    return inMiniflare(cwd, folder, variables);
  },

  async "esbuild, minified"(cwd, variables) {
    const options = { bundle: true, format: "esm", minify: true, outdir: scratch(), external: ["cloudflare:*"] };
    const entryPoints = [join(cwd, "tidemark.worker.ts")];
    await build({
      ...options,
      entryPoints,
      loader: { ".sql": "text" },
      conditions: ["workerd", "browser"],
    });
    return inMiniflare(cwd, options.outdir, variables);
  },
};

test.each(Object.entries(RUNNERS))("with %s, only an edit that handlers reach is replayed", async (_, run) => {
  const cwd = await project();
  const node = await networks.evmNode({
    chainId: 1,
    series: [],
    timeline: {
      genesis: { block: 1_099, time: Math.floor(Date.now() / 1000) },
      eras: [{ firstBlock: 0, blockMs: 2_000 }],
    },
    activity: { firstBlock: 1_000, history: [{ blocks: 100, transfers: 10 }] },
    contracts: [{ address: TOKEN, deployBlock: 1_000 }],
  });
  const variables = {
    RPC_URLS: node.url,
    ADMIN_TOKEN: "the-admin-token-of-this-test",
    LOG_LEVEL: "error",
    AUDIT_POINTS: "0",
  };
  const write = (file, text) => writeFileSync(join(cwd, file), text);
  write(
    ".env",
    Object.entries(variables)
      .map((entry) => `${entry.join("=")}\n`)
      .join(""),
  );
  // A checkout has no dist/.
  const paths = {
    tidemark: [`${ROOT}/src/index.ts`],
    "tidemark/worker": [`${ROOT}/src/worker.ts`],
    viem: [`${ROOT}/node_modules/viem`],
  };
  write("tsconfig.json", JSON.stringify({ compilerOptions: { paths } }));

  async function deployed(config, factor) {
    write("tidemark.config.ts", config);
    write("helpers.ts", `const FACTORS = [${factor}]; export const weight = () => FACTORS[0] * 10;`);
    const { url, stop } = await run(cwd, variables);
    const headers = { Authorization: `Bearer ${variables.ADMIN_TOKEN}`, "Content-Type": "application/json" };
    const json = (path, init) => getWithRetries(url + path, { headers, ...init });
    try {
      const { cycle } = await json("/admin/run", { method: "POST", body: JSON.stringify({ steps: ["index"] }) });
      await until(async () => (await json(`/admin/cycles/${cycle}`)).run);
      return (await json("/v1/tables/total")).items[0];
    } finally {
      await stop();
    }
  }

  const first = await deployed(CONFIG, 1);
  expect(first.weight).toBe(10);
  expect(await deployed(HARMLESS, 1)).toEqual(first);
  expect((await deployed(HARMLESS, 2)).weight).toBe(20);
});

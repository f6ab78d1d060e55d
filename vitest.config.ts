import { builtinModules } from "node:module";
import { availableParallelism } from "node:os";
import { cloudflareTest } from "@cloudflare/vitest-plugin";
import { esmExternalRequirePlugin } from "vite";
import { defineConfig } from "vitest/config";
import { mutation } from "./test/mutants/plugin.ts";
import { findProgram } from "./test/support/postgres.ts";

// Keeps local workerd off the network.
process.env.WRANGLER_SEND_METRICS = "false";
process.env.CLOUDFLARE_CF_FETCH_ENABLED = "false";
// A developer's own endpoints must not reach the tests.
process.env.CLOUDFLARE_LOAD_DEV_VARS_FROM_DOT_ENV = "false";

const common = {
  testTimeout: 120_000,
  hookTimeout: 120_000,
  tags: [{ name: "slow", description: "Large, long-running or process-level: run by `npm run test:slow`." }],
};

/** Each is hundreds of modules, which every test file would otherwise fetch one by one. */
const PREBUNDLED = [
  ...["viem", "viem/utils", "zod", "@hono/zod-openapi", "es-toolkit", "es-toolkit/compat", "es-toolkit/string"],
  ...["drizzle-orm", "drizzle-orm/sqlite-core", "drizzle-orm/d1", "@stellar/stellar-sdk/xdr"],
  ...["drizzle-orm/pg-core", "pg", "hono", "d3-dsv", "fast-check"],
];

/** `pg` asks for workerd's own modules, with `require`. */
const rolldownOptions = {
  external: ["cloudflare:sockets"],
  plugins: [esmExternalRequirePlugin({ external: [...builtinModules] })],
};

/** The pool has Vite transform every module. The prebundled ones are megabytes that workerd can load as they are. */
const loadDependenciesNatively = {
  name: "load-dependencies-natively",
  config(config) {
    config.test.server.deps = { inline: [/^(?!.*\/deps_ssr\/)/], external: [/\/deps_ssr\//] };
  },
};

/** Tests that run inside workerd, on real D1, R2 and Durable Objects. */
const inWorkerd = (name, setup = [], exclude = []) => ({
  plugins: [
    mutation(process.env.MUTANT),
    cloudflareTest({ main: "test/worker/support/entry.ts", wrangler: { configPath: "wrangler.toml" }, verbose: false }),
    loadDependenciesNatively,
  ],
  test: {
    name,
    include: [`test/${name}/**/*.test.ts`],
    exclude,
    globalSetup: ["test/worker/support/networks.ts", ...setup],
    setupFiles: ["test/worker/support/setup.ts"],
    // Starting workerd and importing the Worker costs more than most files' tests, and each test wipes the storage.
    isolate: false,
    deps: { optimizer: { ssr: { enabled: true, include: PREBUNDLED, rolldownOptions } } },
    ...common,
  },
});

const POSTGRES = "test/worker/support/postgres-server.ts";

/** TEST_STORE=postgres, or pgbouncer, runs the Worker's suites on that in place of D1. */
const store = ["postgres", "pgbouncer"].includes(process.env.TEST_STORE) ? [POSTGRES] : [];

/** These are about D1 itself: what releases have stored in it, its daily quotas, and the stand-in for its limits. */
const D1_ONLY = ["test/worker/{stored/*,store/d1,engine/quotas,cloud}.test.ts"];

const hasPostgres = findProgram("initdb") !== undefined;
if (!hasPostgres) console.warn("Notice: Postgres is not installed, so the tests in test/postgres are skipped.");

const inNode = {
  test: {
    name: "node",
    include: ["test/**/*.test.ts"],
    exclude: ["test/{worker,anvil,postgres,browser,package}/**"],
    ...common,
  },
};

export default defineConfig({
  test: {
    projects: [
      inNode,
      inWorkerd("worker", store, store.length > 0 ? D1_ONLY : []),
      inWorkerd("anvil", ["test/anvil/setup.ts", ...store]),
      ...(hasPostgres ? [inWorkerd("postgres", [POSTGRES])] : []),
    ],
    // Tests spend much of their time waiting, so two files run for each core.
    maxWorkers: Math.min(8, 2 * availableParallelism()),
    coverage: {
      provider: "istanbul",
      include: ["src/**/*.ts"],
      // These are tested as processes and in a browser, where lines are not counted.
      exclude: ["src/{cli,dashboard,sim}/**", "src/presets/*/dashboard/**"],
      reporter: ["text-summary", "html"],
      thresholds: { lines: 85 },
    },
  },
});

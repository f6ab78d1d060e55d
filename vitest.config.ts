import { availableParallelism } from "node:os";
import { cloudflareTest } from "@cloudflare/vitest-pool-workers";
import { defineConfig } from "vitest/config";
import { mutation } from "./test/mutants/plugin.ts";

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
  ...["hono", "d3-dsv", "fast-check"],
];

/** The pool has Vite transform every module. The prebundled ones are megabytes that workerd can load as they are. */
const loadDependenciesNatively = {
  name: "load-dependencies-natively",
  config(config) {
    config.test.server.deps = { inline: [/^(?!.*\/deps_ssr\/)/], external: [/\/deps_ssr\//] };
  },
};

/** Tests that run inside workerd, on real D1, R2 and Durable Objects. */
const inWorkerd = (name, setup = []) => ({
  plugins: [
    mutation(process.env.MUTANT),
    cloudflareTest({ main: "test/worker/support/entry.ts", wrangler: { configPath: "wrangler.toml" }, verbose: false }),
    loadDependenciesNatively,
  ],
  test: {
    name,
    include: [`test/${name}/**/*.test.ts`],
    globalSetup: ["test/worker/support/networks.ts", ...setup],
    setupFiles: ["test/worker/support/setup.ts"],
    // Starting workerd and importing the Worker costs more than most files' tests, and each test wipes the storage.
    isolate: false,
    deps: { optimizer: { ssr: { enabled: true, include: PREBUNDLED } } },
    ...common,
  },
});

const inNode = {
  test: {
    name: "node",
    include: ["test/**/*.test.ts"],
    exclude: ["test/{worker,anvil,browser,package}/**"],
    ...common,
  },
};

export default defineConfig({
  test: {
    projects: [inNode, inWorkerd("worker"), inWorkerd("anvil", ["test/anvil/setup.ts"])],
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

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { describeMisspelling, refuseMisspeltEndpoints } from "../../src/cli/local/misspelt.ts";
import { ROOT, scratch } from "./support/process.ts";

const URL = "http://127.0.0.1:1/s3cret";
const ENDPOINTS = ["ETH_RPC_URLS", "BASE_RPC_URLS", "CANTON_URL", "WAL_URL", "ARBITRUM_RPC_URLS"];

test.each([
  ["ETH_RPC_URL", URL, "ETH_RPC_URLS"],
  ["eth_rpc_urls", URL, "ETH_RPC_URLS"],
  ["ETH_RPC_ULRS", URL, "ETH_RPC_URLS"],
  ["ETH-RPC-URLS", "127.0.0.1:1/s3cret", "ETH_RPC_URLS"],
  ["ETH_RPC", URL, "ETH_RPC_URLS"],
  ["ETHEREUM_RPC_URL", URL, "ETH_RPC_URLS"],
  ["RPC_URL_BASE", URL, "BASE_RPC_URLS"],
  ["VITE_BASE_NODE_URL", URL, "BASE_RPC_URLS"],
  ["RPC_URL", URL, "ETH_RPC_URLS"],
  ["MAINNET_RPC_URL", URL, "ETH_RPC_URLS"],
  ["RPC_ENDPOINT", URL, "ETH_RPC_URLS"],
  ["JSON_RPC_URL", URL, "ETH_RPC_URLS"],
  ["ARCHIVE_NODE_URL", URL, "ETH_RPC_URLS"],
  ["WEB3_PROVIDER_URI", URL, "ETH_RPC_URLS"],
  ["ETHEREUM_URL", URL, "ETH_RPC_URLS"],
  ["ETH_RPC", "localhost:8545", "ETH_RPC_URLS"],
  ["ARB_RPC_URL", URL, "ARBITRUM_RPC_URLS"],
  ["CANTON_LEDGER_API_URL", URL, "CANTON_URL"],
  ["WAL_URLS", URL, "WAL_URL"],
])("%s=%s is taken for a misspelt %s", (name, value, meant) => {
  expect(describeMisspelling(ENDPOINTS, { [name]: value })).toBe(`${name} is set, but the config reads ${meant}.`);
});

test("a documented name is noticed too, when the typo is in the config", () => {
  expect(describeMisspelling(["ETH_RPC_URL"], { ETH_RPC_URLS: URL })).toContain("reads ETH_RPC_URL.");
});

test.each([
  ...["DATABASE_URL", "BASE_URL", "HEARTBEAT_URL", "HTTPS_PROXY", "ETHERSCAN_API_URL", "POLYGON_RPC_URL"],
  ...["BSC_RPC_URLS", "CANTON_OAUTH_TOKEN_URL", "npm_config_registry", "NODE_MIRROR", "S3_ENDPOINT", "ENDPOINT_URL"],
])("%s has a use of its own", (name) => {
  expect(describeMisspelling(ENDPOINTS, { [name]: URL, RPC_TIMEOUT: "5", ETH_RPC_LIMIT: "5" })).toBeUndefined();
});

test.each([".dev.vars", ".env.local", ".env.txt", ".env.example", ".env.development", "env"])(
  "an endpoint in %s is not passed over",
  (file) => {
    process.chdir(scratch());
    onTestFinished(() => process.chdir(ROOT));
    writeFileSync(join(".", file), `ETH_RPC_URLS=${URL}\n`);
    expect(() => refuseMisspeltEndpoints(ENDPOINTS, {})).toThrow(`ETH_RPC_URLS is set in ${file}, which is not read.`);
  },
);

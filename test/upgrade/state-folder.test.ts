// @module-tag slow
// Each `.json.br` here is a state folder as a release's CLI left it, file for file, and what that release then answered.
// They never change. `RECORD_FORMAT=<n> npm run test:slow -- upgrade`, in a checkout of a release, adds its own.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { brotliCompressSync, brotliDecompressSync } from "node:zlib";
import { mapValues, omit } from "es-toolkit";
import { expect, test } from "vitest";
import { TOKEN } from "../../src/sim/evm/logs/spec.ts";
import { variablesFor } from "../../src/sim/exchange/demo.ts";
import { networks, SUPPLY, supplyNode } from "../cli/support/chain.ts";
import { project, start, URL_PRINTED, until } from "../cli/support/process.ts";

const CONTRACTS = {
  controller: "CAUCMIN5KSXEVZ7NMXR3LZATGD5EFIEUI5XWTFLYRO2R5OTXI22WE5JX",
  pool: "CBXRNDQMAJFG4VUKMKFEMFS75UUXE2SPSNV4LEEFCSNBCN66PYRWBKXO",
  nft: "CAWCSG77AY2W24QZ6ZXLHZU4UXEFHZBM6EI4A4IF7JB5CTY4XND3TI6C",
};

const CONFIG = `import { defineConfig, erc20Abi, evm, evmEvents, table } from "tidemark";
import { exchange } from "tidemark/exchange";
import { lending } from "tidemark/lending";

const account = table("account", (t) => ({ address: t.hex().primaryKey(), received: t.bigint().notNull() }));
const token = evmEvents({
  id: "token", chainId: 1, rpcUrlsVar: "TOKEN_RPC_URLS", tables: { account },
  contracts: { Token: { abi: erc20Abi, address: "${TOKEN}", startBlock: 1000 } },
  on: {
    "Token:Transfer": ({ event: { args }, context: { db } }) =>
      db.insert(account).values({ address: args.to, received: args.value })
        .onConflictDoUpdate((row) => ({ received: row.received + args.value })),
  },
});
const mirror = exchange();
export default defineConfig({
  sources: [
    evm({ id: "main", chainId: 1, rpcUrlsVar: "MAIN_RPC_URLS", interval: "1d", series: [${JSON.stringify(SUPPLY)}] }),
    lending({ network: "testnet", startLedger: 1000, ...${JSON.stringify(CONTRACTS)} }),
    ...mirror.sources,
    token,
  ],
  plugins: mirror.plugins,
});
`;

/** Those whose answers do not depend on when they are asked: from D1, from R2, and from the coordinator's storage. */
const ROUTES = [
  "/v1/series/supply?from=2026-06-01&to=2026-09-01",
  "/v1/lending/activity",
  "/v1/soroban/stellar/events",
  ...["orders", "fills", "positions", "events", "vaults", "deposit_receipts"].map((list) => `/v1/exchange/${list}`),
  "/v1/tables/account",
  "/data/series.supply.json",
  "/admin/cycles/1",
];

const ADMIN_TOKEN = "the-admin-token";

/** Serves the project's state folder while every upstream answers with something else, and asks each route. */
async function answersWithoutUpstreams(cwd, variables, routes) {
  const { url: unrelated } = await networks.mount("webhook", {});
  const env = mapValues(variables, (value) => (value.startsWith("http:") ? unrelated : value));
  const instance = start("schedule --port 0 --every 36500d --no-run-now".split(" "), { cwd, env });
  const [url] = await instance.printed(URL_PRINTED);
  const answers = {};
  for (const route of routes) {
    const response = await fetch(url + route, { headers: { Authorization: `Bearer ${ADMIN_TOKEN}` } });
    const text = await response.text();
    expect(response.status, `${route}: ${text.slice(0, 300)}`).toBe(200);
    answers[route] = omit(JSON.parse(text), ["freshness", "next"]);
  }
  await instance.killGroup();
  return answers;
}

test.runIf(process.env.RECORD_FORMAT)("record this release's state folder", async () => {
  const cwd = await project();
  writeFileSync(join(cwd, "tidemark.config.ts"), CONFIG);
  const exchange = await networks.mount("exchange", { accounts: 3 });
  await exchange.act("trade", { records: 30 });
  await exchange.act("moveMoney", { events: 12 });
  const stellar = await networks.mount(
    "stellar",
    {
      seed: 1,
      history: 4,
      traffic: { perLedger: 3, accounts: 3, swingLedgers: 2 },
      startLedger: 1000,
      contracts: CONTRACTS,
      now: Math.floor(Date.now() / 1000),
      passphrase: "Test SDF Network ; September 2015",
    },
    { quiet: true },
  );
  const token = await networks.evmNode({
    chainId: 1,
    series: [],
    contracts: [{ address: TOKEN, deployBlock: 1000 }],
    timeline: {
      genesis: { block: 1199, time: Math.floor(Date.now() / 1000) },
      eras: [{ firstBlock: 0, blockMs: 2000 }],
    },
    activity: { firstBlock: 1000, history: [{ blocks: 200, transfers: 20, holders: 5 }] },
  });
  const endpoints = {
    TOKEN_RPC_URLS: token.url,
    MAIN_RPC_URLS: (await supplyNode()).url,
    STELLAR_RPC_URLS: stellar.url,
  };
  const variables = { ADMIN_TOKEN, ...endpoints, ...(await variablesFor(exchange)) };
  const instance = start("schedule --port 0 --every 36500d".split(" "), { cwd, env: variables });
  const [url] = await instance.printed(URL_PRINTED);
  await until(async () => (await (await fetch(`${url}/v1/status`)).json()).runs?.[0]?.ok);
  instance.child.kill("SIGINT");
  await instance.ended;

  // The names in `wrangler.toml` say where in the folder the database and the bucket are.
  const own = ["tidemark.config.ts", "wrangler.toml"];
  const files = Object.fromEntries(own.map((name) => [name, readFileSync(join(cwd, name), "base64")]));
  for (const entry of readdirSync(join(cwd, ".tidemark/real"), { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name);
    if (entry.isFile()) files[relative(cwd, path)] = readFileSync(path, "base64");
  }
  const recording = { variables, files, answers: await answersWithoutUpstreams(cwd, variables, ROUTES) };
  const target = join(import.meta.dirname, `${process.env.RECORD_FORMAT}.json.br`);
  writeFileSync(target, brotliCompressSync(JSON.stringify(recording)));
});

const recordings = readdirSync(import.meta.dirname).filter((name) => name.endsWith(".json.br"));

test.each(recordings)("the state folder in %s opens whole with its config, its upstreams gone", async (name) => {
  const { variables, files, answers } = JSON.parse(brotliDecompressSync(readFileSync(join(import.meta.dirname, name))));
  const cwd = await project();
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    writeFileSync(join(cwd, path), content, "base64");
  }
  expect(await answersWithoutUpstreams(cwd, variables, Object.keys(answers))).toMatchObject(answers);
});

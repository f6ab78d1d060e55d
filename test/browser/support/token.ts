import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { loadConfig } from "../../../src/cli/local/bundle.ts";
import { DAY, HOUR, nowSeconds } from "../../../src/core/time.ts";
import { simulator } from "../../../src/sim/client.ts";
import { createChain } from "../../../src/sim/evm/chain.ts";
import { chainFor } from "../../../src/sim/evm/from-source.ts";
import { TOKEN } from "../../../src/sim/evm/logs/spec.ts";
import { spawnSimulator } from "../../../src/sim/process.ts";
import { atTheEnd, deploy, temporaryFolder } from "./site.ts";

const [FIRST_BLOCK, BLOCKS] = [1_000, 3_000];

export const TRANSFERS = 1_200;

const startBlock = createChain({ chainId: 8453, series: [] }).blockAt(nowSeconds() - 10 * DAY);

/** More than anyone would press Tab through. The first is on a grid that is too fine to be drawn whole. */
const SERIES = Array.from({ length: 30 }, (_, index) => ({
  id: `supply.${index}`,
  address: `0x${String(1 + (index % 2)).repeat(40)}`,
  call: "function totalSupply() view returns (uint256)",
  decimals: 18,
  unit: index % 2 === 0 ? "TKN" : "ODD",
  startBlock,
}));

const CONFIG = `
import { defineConfig, erc20Abi, evm, evmEvents, index, reconcile, table } from "tidemark";
const account = table(
  "account",
  (t) => ({ address: t.hex().primaryKey(), balance: t.bigint().notNull() }),
  (c) => ({ byBalance: index().on(c.balance) }),
);
const transfer = table(
  "transfer",
  (t) => ({ id: t.text().primaryKey(), timestamp: t.integer(), from: t.hex(), to: t.hex(), value: t.bigint(), note: t.json() }),
  (c) => ({ bySender: index().on(c.from) }),
);
const recent = table("recent", (t) => ({ id: t.text().primaryKey(), block: t.integer() }));
const token = evmEvents({
  id: "token", chainId: 1, rpcUrlsVar: "ETH_RPC_URLS", maxLag: "1d",
  contracts: { Token: { abi: erc20Abi, address: "${TOKEN}", startBlock: ${FIRST_BLOCK} } },
  tables: { account, transfer, recent },
  retain: { recent: "1d" },
  on: {
    "Token:Transfer": async ({ event: { id, args, block }, context: { db } }) => {
      for (const [address, change] of [[args.from, -args.value], [args.to, args.value]]) {
        if (BigInt(address) === 0n) continue;
        await db.insert(account).values({ address, balance: change }).onConflictDoUpdate((row) => ({ balance: row.balance + change }));
      }
      await db.insert(transfer).values({ id, timestamp: Number(block.timestamp), ...args, note: args.value % 2n ? { odd: "<b>" } : null });
      await db.insert(recent).values({ id, block: Number(block.number) });
    },
  },
  checks: [
    reconcile(account, async ({ address }, { client }) => ({
      balance: await client.readContract({ address: "${TOKEN}", abi: erc20Abi, functionName: "balanceOf", args: [address] }),
    })),
  ],
  interval: "1h",
  series: [{ id: "volume", event: "Token:Transfer", value: ({ event }) => event.args.value, decimals: 18, unit: "TKN" }],
});
export default defineConfig({
  sources: [evm({ id: "base", chainId: 8453, rpcUrlsVar: "BASE_RPC_URLS", interval: "5m", series: ${JSON.stringify(SERIES)} }), token],
  derived: [{ id: "double", inputs: { supply: "supply.0" }, value: ({ supply }) => 2 * supply, unit: "TKN" }],
  alerts: [{ id: "too-many", series: "double", above: 1, webhookVar: "ALERT_URL" }],
});
`;

/** A token's events in three tables and a sum, beside a grid of five minutes with a derived series and an alert. */
export async function deployToken() {
  const configFile = join(await temporaryFolder(), "tidemark.config.ts");
  await writeFile(configFile, CONFIG);
  const [{ sources }, { url, close }] = await Promise.all([loadConfig(configFile), spawnSimulator()]);
  atTheEnd(close);

  const networks = simulator(url);
  const [base, chain, webhook] = await Promise.all([
    networks.evmNode(chainFor(sources[0])),
    networks.evmNode({
      chainId: 1,
      series: [],
      multicallBlock: 0,
      // A block a minute, and two hours in which tests can mine more.
      timeline: {
        genesis: { block: FIRST_BLOCK + BLOCKS - 1, time: nowSeconds() - 2 * HOUR },
        eras: [{ firstBlock: 0, blockMs: 60_000 }],
      },
      activity: { firstBlock: FIRST_BLOCK, history: [{ blocks: BLOCKS, transfers: TRANSFERS, holders: 120 }] },
      contracts: [{ address: TOKEN, deployBlock: FIRST_BLOCK }],
    }),
    networks.mount("webhook", {}),
  ]);
  const site = await deploy(configFile, { BASE_RPC_URLS: base.url, ETH_RPC_URLS: chain.url, ALERT_URL: webhook.url });
  return { site, chain };
}

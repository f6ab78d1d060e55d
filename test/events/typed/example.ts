// A whole config as users first write it. It is compiled with the type tests, and run in test/worker/events.
import { erc20Abi, parseAbi, parseAbiItem } from "viem";
import { defineConfig, evmEvents, factory, index, reconcile, table } from "../../../src/index.ts";

export const TOKEN = "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48";
const FACTORY = "0x5C69bEe701ef814a2B6a3EDD4B1652CB9cc5aA6f";
const pairAbi = parseAbi(["event Sync(uint112 reserve0, uint112 reserve1)"]);
const pairCreated = parseAbiItem(
  "event PairCreated(address indexed token0, address indexed token1, address pair, uint256)",
);

const account = table(
  "account",
  (t) => ({ address: t.hex().primaryKey(), balance: t.bigint().notNull() }),
  (c) => ({ byBalance: index().on(c.balance) }),
);

export default defineConfig({
  sources: [
    evmEvents({
      id: "token",
      chainId: 1,
      rpcUrlsVar: "ETH_RPC_URLS",
      contracts: {
        Token: { abi: erc20Abi, address: TOKEN, startBlock: 20_000_000 },
        Pair: {
          abi: pairAbi,
          address: factory({ address: FACTORY, event: pairCreated, parameter: "pair" }),
          startBlock: 20_000_000,
        },
      },
      tables: { account },
      on: {
        "Token:Transfer": async ({ event, context }) => {
          const { to, value } = event.args;
          await context.db
            .insert(account)
            .values({ address: to, balance: value })
            .onConflictDoUpdate((row) => ({ balance: row.balance + value }));
        },
      },
      checks: [
        reconcile(account, async (row, { client }) => ({
          balance: await client.readContract({
            address: TOKEN,
            abi: erc20Abi,
            functionName: "balanceOf",
            args: [row.address],
          }),
        })),
      ],
    }),
  ],
});

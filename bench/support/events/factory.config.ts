import { defineConfig, evmEvents, factory, table } from "tidemark";
import { parseAbi } from "viem";
import { FACTORY } from "../../../src/sim/evm/logs/spec.ts";

const factoryAbi = parseAbi([
  "event PairCreated(address indexed token0, address indexed token1, address pair, uint256 count)",
]);

const pairAbi = parseAbi([
  "event Swap(address indexed sender, uint256 amount0In, uint256 amount1In, uint256 amount0Out, uint256 amount1Out, address indexed to)",
  "event Sync(uint112 reserve0, uint112 reserve1)",
]);

const pool = table("pool", (t) => ({
  address: t.hex().primaryKey(),
  reserve0: t.bigint().notNull(),
  reserve1: t.bigint().notNull(),
  swaps: t.integer().notNull(),
  volume0: t.bigint().notNull(),
}));

export default defineConfig({
  sources: [
    evmEvents({
      id: "events",
      chainId: 1,
      rpcUrlsVar: "RPC_URLS",
      contracts: {
        Factory: { abi: factoryAbi, address: FACTORY, startBlock: 1_000 },
        Pair: {
          abi: pairAbi,
          address: factory({ address: FACTORY, event: factoryAbi[0], parameter: "pair" }),
          startBlock: 1_000,
        },
      },
      tables: { pool },
      on: {
        "Factory:PairCreated": async ({ event, context: { db } }) => {
          await db.insert(pool).values({ address: event.args.pair, reserve0: 0n, reserve1: 0n, swaps: 0, volume0: 0n });
        },
        "Pair:Sync": async ({ event, context: { db } }) => {
          await db.update(pool, { address: event.log.address }).set(event.args);
        },
        "Pair:Swap": async ({ event: { args, log }, context: { db } }) => {
          await db
            .update(pool, { address: log.address })
            .set((row) => ({ swaps: row.swaps + 1, volume0: row.volume0 + args.amount0In + args.amount0Out }));
        },
      },
    }),
  ],
});

import { defineConfig, evmEvents, factory, table } from "tidemark";
import { parseAbi } from "viem";
import { FACTORY } from "../../../src/sim/evm/logs/spec.ts";
import { blocks } from "./blocks.ts";

const factoryAbi = parseAbi([
  "event PairCreated(address indexed token0, address indexed token1, address pair, uint256 count)",
]);

const pairAbi = parseAbi([
  "event Swap(address indexed sender, uint256 amount0In, uint256 amount1In, uint256 amount0Out, uint256 amount1Out, address indexed to)",
]);

const pool = table("pool", (t) => ({
  address: t.hex().primaryKey(),
  swaps: t.integer().notNull(),
  volume0: t.bigint().notNull(),
}));

const swap = table("swap", (t) => ({
  id: t.text().primaryKey(),
  timestamp: t.integer().notNull(),
  pool: t.hex().notNull(),
  amount0: t.bigint().notNull(),
}));

export default defineConfig({
  sources: [
    evmEvents({
      id: "events",
      chainId: 1,
      rpcUrlsVar: "RPC_URLS",
      contracts: {
        Factory: { abi: factoryAbi, address: FACTORY, ...blocks },
        Pair: {
          abi: pairAbi,
          address: factory({ address: FACTORY, event: factoryAbi[0], parameter: "pair" }),
          ...blocks,
        },
      },
      tables: { pool, swap },
      on: {
        "Factory:PairCreated": async ({ event, context: { db } }) => {
          await db.insert(pool).values({ address: event.args.pair, swaps: 0, volume0: 0n });
        },
        "Pair:Swap": async ({ event: { id, args, log, block }, context: { db } }) => {
          const amount0 = args.amount0In + args.amount0Out;
          await db
            .update(pool, { address: log.address })
            .set((row) => ({ swaps: row.swaps + 1, volume0: row.volume0 + amount0 }));
          await db.insert(swap).values({ id, timestamp: Number(block.timestamp), pool: log.address, amount0 });
        },
      },
    }),
  ],
});

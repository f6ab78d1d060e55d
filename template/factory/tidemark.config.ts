import { defineConfig, evmEvents, factory, index, parseAbi, reconcile, table } from "tidemark";

/** Uniswap v2's. */
const FACTORY = "0x5C69bEe701ef814a2B6a3EDD4B1652CB9cc5aA6f";

/** Only pools made from this block on are indexed. Leave it out for all of them, which is far more to read. */
const startBlock = 26_000_000;

const factoryAbi = parseAbi([
  "event PairCreated(address indexed token0, address indexed token1, address pair, uint256 count)",
]);

const pairAbi = parseAbi([
  "event Swap(address indexed sender, uint256 amount0In, uint256 amount1In, uint256 amount0Out, uint256 amount1Out, address indexed to)",
  "event Sync(uint112 reserve0, uint112 reserve1)",
  "function getReserves() view returns (uint112 reserve0, uint112 reserve1, uint32 blockTimestampLast)",
]);

// The busiest pools: /v1/tables/pool?order=-swaps
export const pool = table(
  "pool",
  (t) => ({
    address: t.hex().primaryKey(),
    token0: t.hex().notNull(),
    token1: t.hex().notNull(),
    reserve0: t.bigint().notNull().default(0n),
    reserve1: t.bigint().notNull().default(0n),
    swaps: t.integer().notNull().default(0),
  }),
  (c) => ({ bySwaps: index().on(c.swaps) }),
);

// One pool's swaps: /v1/tables/swap?pool=0x…
export const swap = table(
  "swap",
  (t) => ({
    id: t.text().primaryKey(),
    pool: t.hex().notNull(),
    timestamp: t.integer().notNull(),
    // What the pool gained; negative for what it paid out.
    amount0: t.bigint().notNull(),
    amount1: t.bigint().notNull(),
  }),
  (c) => ({ byPool: index().on(c.pool) }),
);

export const pools = evmEvents({
  id: "pools",
  chainId: 1,
  // The name of a variable in .env. While it is not set, the chain is simulated.
  rpcUrlsVar: "ETH_RPC_URLS",
  contracts: {
    Factory: { abi: factoryAbi, address: FACTORY, startBlock },
    Pair: { abi: pairAbi, address: factory({ address: FACTORY, event: factoryAbi[0], parameter: "pair" }), startBlock },
  },
  tables: { pool, swap },
  on: {
    "Factory:PairCreated": async ({ event, context }) => {
      const { pair, token0, token1 } = event.args;
      await context.db.insert(pool).values({ address: pair, token0, token1 });
    },
    "Pair:Sync": async ({ event, context }) => {
      const { reserve0, reserve1 } = event.args;
      await context.db.update(pool, { address: event.log.address }).set({ reserve0, reserve1 });
    },
    "Pair:Swap": async ({ event, context }) => {
      const { amount0In, amount1In, amount0Out, amount1Out } = event.args;
      await context.db.update(pool, { address: event.log.address }).set((row) => ({ swaps: row.swaps + 1 }));
      await context.db.insert(swap).values({
        id: event.id,
        pool: event.log.address,
        timestamp: Number(event.block.timestamp),
        amount0: amount0In - amount0Out,
        amount1: amount1In - amount1Out,
      });
    },
  },
  // Each cycle compares some rows with the contracts. A difference fails /health.
  checks: [
    reconcile(pool, async ({ address }, { client }) => {
      const [reserve0, reserve1] = await client.readContract({ address, abi: pairAbi, functionName: "getReserves" });
      return { reserve0, reserve1 };
    }),
  ],
});

export default defineConfig({ sources: [pools] });

import { defineConfig, evmEvents, table } from "tidemark";
import { factorySource } from "./source.ts";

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
      ...factorySource,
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

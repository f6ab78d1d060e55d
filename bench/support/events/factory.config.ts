import { defineConfig, evmEvents, table } from "tidemark";
import { factorySource } from "./source.ts";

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
      ...factorySource,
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

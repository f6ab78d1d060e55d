import { defineConfig, evmEvents, table } from "tidemark";
import { tokenSource } from "./source.ts";

const account = table("account", (t) => ({ address: t.hex().primaryKey(), balance: t.bigint().notNull() }));

const transfer = table("transfer", (t) => ({
  id: t.text().primaryKey(),
  timestamp: t.integer().notNull(),
  from: t.hex().notNull(),
  to: t.hex().notNull(),
  value: t.bigint().notNull(),
}));

export default defineConfig({
  sources: [
    evmEvents({
      ...tokenSource,
      tables: { account, transfer },
      on: {
        "Token:Transfer": async ({ event, context: { db } }) => {
          const { from, to, value } = event.args;
          await db
            .insert(account)
            .values({ address: from, balance: -value })
            .onConflictDoUpdate((row) => ({ balance: row.balance - value }));
          await db
            .insert(account)
            .values({ address: to, balance: value })
            .onConflictDoUpdate((row) => ({ balance: row.balance + value }));
          await db.insert(transfer).values({ id: event.id, timestamp: Number(event.block.timestamp), from, to, value });
        },
      },
    }),
  ],
});

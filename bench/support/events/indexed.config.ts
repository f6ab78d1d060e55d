import { defineConfig, evmEvents, index, table } from "tidemark";
import { tokenSource } from "./source.ts";

const payment = table(
  "payment",
  (t) => ({ id: t.integer().primaryKey(), payer: t.hex().notNull(), value: t.bigint().notNull() }),
  (c) => [index().on(c.payer), index().on(c.value)],
);

export default defineConfig({
  sources: [
    evmEvents({
      ...tokenSource,
      tables: { payment },
      // The table is filled by SQL.
      on: { "Token:Transfer": () => {} },
    }),
  ],
});

import { integer, primaryKey, text } from "drizzle-orm/sqlite-core";
import type { Hex } from "viem";
import { engineTable, shared } from "../../../store/table.ts";

/** What the chain answered to handlers' calls, so that a rebuild need not ask again. */
export const callTable = shared(
  engineTable(
    "evm_calls",
    {
      /** The source's number. */
      source: integer().notNull(),
      block: integer().notNull(),
      /** A hash of the block's hash and the call. */
      call: text().notNull(),
      kind: text({ enum: ["returned", "reverted", "no-code", "out-of-gas"] }).notNull(),
      data: text().notNull().$type<Hex>(),
    },
    ({ source, block, call }) => [primaryKey({ columns: [source, block, call] })],
  ),
  { column: "source", holds: "number" },
);

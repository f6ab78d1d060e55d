import { defineConfig, evmEvents, table } from "tidemark";
import { erc20Abi } from "viem";
import { TOKEN } from "../../../src/sim/evm/logs/spec.ts";
import { tokenSource } from "./source.ts";

const receipt = table("receipt", (t) => ({
  id: t.text().primaryKey(),
  block: t.integer().notNull(),
  to: t.hex().notNull(),
  balance: t.bigint().notNull(),
}));

export default defineConfig({
  sources: [
    evmEvents({
      ...tokenSource,
      tables: { receipt },
      on: {
        "Token:Transfer": async ({ event: { id, args, block }, context: { client, db } }) => {
          const call = { abi: erc20Abi, address: TOKEN, functionName: "balanceOf", args: [args.to] } as const;
          const balance = await client.readContract(call);
          await db.insert(receipt).values({ id, block: Number(block.number), to: args.to, balance });
        },
      },
    }),
  ],
});

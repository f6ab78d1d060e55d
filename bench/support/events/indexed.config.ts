import { defineConfig, evmEvents, index, table } from "tidemark";
import { erc20Abi } from "viem";
import { TOKEN } from "../../../src/sim/evm/logs/spec.ts";
import { blocks } from "./blocks.ts";

const payment = table(
  "payment",
  (t) => ({ id: t.integer().primaryKey(), payer: t.hex().notNull(), value: t.bigint().notNull() }),
  (c) => [index().on(c.payer), index().on(c.value)],
);

export default defineConfig({
  sources: [
    evmEvents({
      id: "events",
      chainId: 1,
      rpcUrlsVar: "RPC_URLS",
      contracts: { Token: { abi: erc20Abi, address: TOKEN, ...blocks } },
      tables: { payment },
      // The table is filled by SQL.
      on: { "Token:Transfer": () => {} },
    }),
  ],
});

import { defineConfig, evmEvents } from "tidemark";
import { erc20Abi } from "viem";
import { TOKEN } from "../../../src/sim/evm/logs/spec.ts";

export default defineConfig({
  sources: [
    evmEvents({
      id: "events",
      chainId: 1,
      rpcUrlsVar: "RPC_URLS",
      contracts: { Token: { abi: erc20Abi, address: TOKEN, startBlock: 1_000 } },
      on: {},
      series: [
        { id: "volume", event: "Token:Transfer", value: ({ event }) => event.args.value, decimals: 18 },
        { id: "transfers", event: "Token:Transfer" },
      ],
    }),
  ],
});

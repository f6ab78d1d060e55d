import { defineConfig, evm } from "tidemark";

export default defineConfig({
  sources: [
    evm({
      id: "base",
      // This source is left out once there is another, unless you have added series to it or deleted this line.
      sample: true,
      chainId: 8453,
      // The name of a variable in .env. While it is not set, the chain is simulated.
      rpcUrlsVar: "BASE_RPC_URLS",
      interval: "1h",
      // `npx tidemark add ADDRESS --abi FILE` adds series like these for a contract of your own.
      series: [
        {
          id: "usdc.supply",
          address: "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913",
          call: "function totalSupply() view returns (uint256)",
          decimals: 6,
          unit: "USDC",
          // Leave this out to read from the contract's deployment on.
          startBlock: 53_000_000,
        },
        {
          id: "weth.supply",
          address: "0x4200000000000000000000000000000000000006",
          call: "function totalSupply() view returns (uint256)",
          decimals: 18,
          unit: "WETH",
          startBlock: 53_000_000,
        },
      ],
    }),
  ],
});

// Uniswap v3's USDC/WETH pool and a USDC vault, on Ethereum: price, TVL, volume, APY, and an alert.
import { defineConfig, evm, evmEvents, parseAbi, sharePriceApy, uniswapV3Price } from "../src/index.ts";

const POOL = "0x88e6A0c2dDD26FEEb64F039a2c41296FcB3f5640";
const USDC = "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48";
const WETH = "0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2";
const VAULT = "0xBEEF01735c132Ada46AA9aA4c54623cAA92A64CB";

const ethereum = { chainId: 1, rpcUrlsVar: "ETH_RPC_URLS" };
const startBlock = 26_000_000;

const held = { call: "balanceOf(address) view returns (uint256)", args: [POOL], startBlock } as const;
const oneShare = { call: "convertToAssets(uint256) view returns (uint256)", args: [10n ** 18n], startBlock } as const;
const abi = parseAbi([
  "event Swap(address indexed sender, address indexed to, int256 amount0, int256 amount1, uint160 sqrtPrice, uint128 liquidity, int24 tick)",
]);

export default defineConfig({
  sources: [
    evm({
      id: "ethereum",
      ...ethereum,
      series: [
        { id: "pool.usdc", address: USDC, ...held, decimals: 6, unit: "USDC" },
        { id: "pool.weth", address: WETH, ...held, decimals: 18, unit: "WETH" },
        { id: "pool.sqrt", address: POOL, call: "slot0() view returns (uint160)", decimals: 0, startBlock },
        { id: "vault.price", address: VAULT, ...oneShare, decimals: 6, unit: "USDC" },
      ],
    }),
    evmEvents({
      id: "swaps",
      ...ethereum,
      contracts: { Pool: { abi, address: POOL, startBlock } },
      // Without this, each swap would be kept as a row of a table too.
      on: {},
      series: [
        {
          id: "volume",
          event: "Pool:Swap",
          // What the pool pays out is negative.
          value: ({ event: { args } }) => (args.amount0 < 0n ? -args.amount0 : args.amount0),
          decimals: 6,
          unit: "USDC",
        },
      ],
    }),
  ],
  derived: [
    uniswapV3Price({ id: "price", sqrtPriceX96: "pool.sqrt", decimals0: 6, decimals1: 18, of: "token1", unit: "USDC" }),
    {
      id: "tvl",
      inputs: { usdc: "pool.usdc", weth: "pool.weth", price: "price" },
      value: ({ usdc, weth, price }) => usdc + weth * price,
      unit: "USDC",
    },
    sharePriceApy({ id: "vault.apy", sharePrice: "vault.price", over: "7d" }),
  ],
  alerts: [{ id: "tvl-low", series: "tvl", below: 10_000_000, for: "2h", webhookVar: "ALERT_URL" }],
});

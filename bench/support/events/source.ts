// What the benchmarks' configs have in common.
import { factory } from "tidemark";
import { erc20Abi, parseAbi } from "viem";
import { FACTORY, TOKEN } from "../../../src/sim/evm/logs/spec.ts";
import { blocks } from "./blocks.ts";

const factoryAbi = parseAbi([
  "event PairCreated(address indexed token0, address indexed token1, address pair, uint256 count)",
]);

const pairAbi = parseAbi([
  "event Swap(address indexed sender, uint256 amount0In, uint256 amount1In, uint256 amount0Out, uint256 amount1Out, address indexed to)",
  "event Sync(uint112 reserve0, uint112 reserve1)",
]);

const source = { id: "events", chainId: 1, rpcUrlsVar: "RPC_URLS" } as const;

export const tokenSource = { ...source, contracts: { Token: { abi: erc20Abi, address: TOKEN, ...blocks } } } as const;

const pairs = factory({ address: FACTORY, event: factoryAbi[0], parameter: "pair" });

export const factorySource = {
  ...source,
  contracts: {
    Factory: { abi: factoryAbi, address: FACTORY, ...blocks },
    Pair: { abi: pairAbi, address: pairs, ...blocks },
  },
} as const;

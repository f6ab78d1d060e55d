import { createConfig } from "ponder";
import { erc20Abi } from "viem";
import { job } from "../job.ts";

const { rpcUrl, address, startBlock, endBlock } = job;

export default createConfig({
  // Ponder starts each entry at 20 requests a second.
  chains: { ethereum: { id: 1, rpc: Array(10).fill(rpcUrl) } },
  contracts: { Token: { chain: "ethereum", abi: erc20Abi, address, startBlock, endBlock } },
});

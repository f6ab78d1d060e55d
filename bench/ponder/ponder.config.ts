import { createConfig } from "ponder";
import { job } from "./job.ts";

const { rpcUrl, startBlock, endBlock, interval } = job;

export default createConfig({
  // Ponder starts each entry at 20 requests a second.
  chains: { ethereum: { id: 1, rpc: Array(10).fill(rpcUrl) } },
  blocks: { Hourly: { chain: "ethereum", interval, startBlock, endBlock } },
});

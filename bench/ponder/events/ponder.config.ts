import { createConfig, factory } from "ponder";
import { defineContracts } from "../../../test/anvil/defi-app.ts";
import { job } from "../job.ts";

const { rpcUrl, addresses, endBlock } = job;

export default createConfig({
  chains: { anvil: { id: 31_337, rpc: Array(10).fill(rpcUrl) } },
  contracts: defineContracts(factory, addresses, { chain: "anvil", startBlock: 0, endBlock }),
});

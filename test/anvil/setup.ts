import { compile, launch, startAnvil } from "./start.ts";

export default async function setup(project) {
  const anvil = await startAnvil();
  project.provide("anvil", anvil.chain);
  // Tests write this chain themselves. Its rules are from before Cancun, so that a contract can still be destroyed.
  const blank = await launch({ hardfork: "shanghai" });
  project.provide("blankAnvil", blank.url);
  const defi = await launch();
  project.provide("defiAnvil", defi.url);
  // It passes for Ethereum shortly before the Uniswap example's start block.
  const ethereum = await launch({ "chain-id": 1, number: 25_999_900 });
  project.provide("ethereumAnvil", { url: ethereum.url, contracts: compile("Uniswap.sol") });
  return () => Promise.all([anvil, blank, defi, ethereum].map(({ stop }) => stop()));
}

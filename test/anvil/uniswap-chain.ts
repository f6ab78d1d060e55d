// Uniswap's USDC/WETH pools, v2 and v3, and an ERC-4626 vault on an empty anvil, at their addresses on Ethereum.
import v2Factory from "@uniswap/v2-core/build/UniswapV2Factory.json" with { type: "json" };
import v2Pair from "@uniswap/v2-core/build/UniswapV2Pair.json" with { type: "json" };
import v3Factory from "@uniswap/v3-core/artifacts/contracts/UniswapV3Factory.sol/UniswapV3Factory.json" with {
  type: "json",
};
import v3Pool from "@uniswap/v3-core/artifacts/contracts/UniswapV3Pool.sol/UniswapV3Pool.json" with { type: "json" };
import { createTestClient, encodeDeployData, encodeFunctionData, http, publicActions, walletActions } from "viem";
import { multicall3Bytecode } from "../../node_modules/viem/_esm/constants/contracts.js";
import { MULTICALL3 } from "../../src/chains/evm/calls/multicall.ts";

/** The pools' addresses follow from those of the tokens, and of the accounts whose first act made the factories. */
const V2_DEPLOYER = "0x9c33eacc2f50e39940d3afaf2c7b8246b681a374";
const V3_DEPLOYER = "0x6c9fc64a53c1b71fb3f9af64d1ae3a4931a5f4e9";
const USDC = "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48";
const WETH = "0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2";
const VAULT = "0xBEEF01735c132Ada46AA9aA4c54623cAA92A64CB";

export const [ONE_USDC, ONE_WETH] = [10n ** 6n, 10n ** 18n];

/** `own` are the contracts of Uniswap.sol. Both pools begin at 2,500 USDC for a WETH. */
export async function uniswapChain(url, own) {
  const node = createTestClient({ mode: "anvil", transport: http(url) })
    .extend(publicActions)
    .extend(walletActions);
  const [owner] = await node.getAddresses();

  /** Each transaction gets a block, a second after the last. */
  async function transact(transaction) {
    const params = [{ from: owner, gas: "0x989680", ...transaction }];
    const hash = await node.request({ method: "eth_sendTransaction", params });
    await mineAt(Number((await node.getBlock()).timestamp) + 1);
    const receipt = await node.getTransactionReceipt({ hash });
    if (receipt.status !== "success") throw new Error("A transaction failed.");
    return receipt;
  }

  async function mineAt(time) {
    await node.setNextBlockTimestamp({ timestamp: BigInt(time) });
    await node.request({ method: "evm_mine" });
  }

  const contract = (address, { abi }) => ({
    address,
    send: (functionName, ...args) => transact({ to: address, data: encodeFunctionData({ abi, functionName, args }) }),
    read: (functionName, args, blockNumber) => node.readContract({ address, abi, functionName, args, blockNumber }),
  });

  async function deploy(artifact, args, from = owner) {
    await node.impersonateAccount({ address: from });
    await node.setBalance({ address: from, value: 100n * ONE_WETH });
    const data = encodeDeployData({ ...artifact, bytecode: artifact.bytecode.replace(/^(0x)?/, "0x"), args });
    return contract((await transact({ from, data })).contractAddress, artifact);
  }

  async function deployAt(address, artifact, args) {
    await node.setCode({ address, bytecode: await node.getCode(await deploy(artifact, args)) });
    return contract(address, artifact);
  }

  await deployAt(MULTICALL3, { bytecode: multicall3Bytecode });
  const usdc = await deployAt(USDC, own.Usdc);
  const weth = await deployAt(WETH, own.Weth);
  const vault = await deployAt(VAULT, own.Vault, [USDC]);
  await usdc.send("mint", owner, 1_000_000n * ONE_USDC);
  await usdc.send("approve", VAULT, 1_000_000n * ONE_USDC);
  await vault.send("deposit", 1_000_000n * ONE_USDC, owner);

  const pairs = await deploy(v2Factory, [owner], V2_DEPLOYER);
  await pairs.send("createPair", USDC, WETH);
  const pair = contract(await pairs.read("getPair", [USDC, WETH]), v2Pair);
  await usdc.send("mint", pair.address, 2_500_000n * ONE_USDC);
  await weth.send("mint", pair.address, 1_000n * ONE_WETH);
  await pair.send("mint", owner);

  const pools = await deploy(v3Factory, [], V3_DEPLOYER);
  await pools.send("createPool", USDC, WETH, 500);
  const pool = contract(await pools.read("getPool", [USDC, WETH, 500]), v3Pool);
  await pool.send("initialize", 20_000n << 96n);
  const trader = await deploy(own.Trader);
  // Six million USDC, and as much in WETH.
  await trader.send("provide", pool.address, 6_000_000n * ONE_USDC * 20_000n);

  return {
    node,
    usdc,
    weth,
    vault,
    pair,
    pool,
    mineAt,

    /** Sells the amount of token 0 or 1 to the v3 pool. */
    sellToPool: (side, amount) => trader.send("sell", pool.address, side === 0, amount),

    async sellToPair(side, amount) {
      const reserves = await pair.read("getReserves");
      const bought = (amount * 997n * reserves[1 - side]) / (reserves[side] * 1_000n + amount * 997n);
      await [usdc, weth][side].send("mint", pair.address, amount);
      await pair.send("swap", side ? bought : 0n, side ? 0n : bought, owner, "0x");
    },
  };
}

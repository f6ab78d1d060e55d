// What the manual's examples take as given. An example gets each of these that it names and does not declare.
import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { evm, parseAbi, table } from "tidemark";

export const TOKEN = "0x1000000000000000000000000000000000000001";
export const FACTORY = "0x1000000000000000000000000000000000000002";
export const PAIR = "0x1000000000000000000000000000000000000003";
export const POOL = "0x1000000000000000000000000000000000000004";
export const TREASURY = "0x1000000000000000000000000000000000000005";

export const pairAbi = parseAbi([
  "event Swap(address indexed sender, uint256 amount0In, uint256 amount1In, uint256 amount0Out, uint256 amount1Out, address indexed to)",
]);

export const account = table("account", (t) => ({ address: t.hex().primaryKey(), balance: t.bigint().notNull() }));

export const transfers = sqliteTable("transfers", { id: integer().primaryKey(), to: text(), amount: text() });

const sampled = (id: string) =>
  ({ id, address: TOKEN, call: "totalSupply() view returns (uint256)", decimals: 18 }) as const;

const chain = { id: "chain", chainId: 1, rpcUrlsVar: "ETH_RPC_URLS" };

export const sources = [evm({ ...chain, series: ["pool.usdc", "pool.weth", "vault.price"].map(sampled) })];

/** For each function, the options that an example leaves out with an ellipsis. */
export const OMITTED = {
  evm: { ...chain, series: [sampled("supply")] },
  evmEvents: {
    ...chain,
    tables: { transfer: table("transfer", (t) => ({ id: t.text().primaryKey() })) },
    on: { "Token:Transfer": () => {} },
    contracts: {
      Token: { abi: parseAbi(["event Transfer(address indexed, address indexed, uint256)"]), address: TOKEN },
    },
  },
  lending: {
    network: "mainnet",
    startLedger: 1,
    controller: "CAUCMIN5KSXEVZ7NMXR3LZATGD5EFIEUI5XWTFLYRO2R5OTXI22WE5JX",
    pool: "CBXRNDQMAJFG4VUKMKFEMFS75UUXE2SPSNV4LEEFCSNBCN66PYRWBKXO",
    nft: "CAWCSG77AY2W24QZ6ZXLHZU4UXEFHZBM6EI4A4IF7JB5CTY4XND3TI6C",
  },
} as const;

export const derived = ["tvl", "eth.price"].map((id) => ({ id, inputs: { usdc: "pool.usdc" }, value: () => 1 }));

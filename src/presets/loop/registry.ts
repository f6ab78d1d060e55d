import { z } from "zod";
import { MULTICALL3 } from "../../chains/evm/calls/multicall.ts";
import { address, blockNumber } from "../../chains/evm/config-fields.ts";
import { SLUG, SLUG_HINT } from "../../config.ts";
import { parseConfig } from "../../core/parse-config.ts";

const id = z.string().regex(SLUG, SLUG_HINT);
const decimals = z.int().min(0, "expected 0 to 36").max(36, "expected 0 to 36");

const token = z.strictObject({ symbol: z.string(), decimals, address });
const deployedToken = token.extend({ deployBlock: blockNumber });

function withUniqueIds<Item extends z.ZodType<{ id: string }>>(item: Item) {
  return z.array(item).superRefine((items, context) => {
    items.forEach(({ id }, index) => {
      if (items.findIndex((other) => other.id === id) === index) return;
      context.addIssue({ code: "custom", path: [index, "id"], message: "that id is taken, so choose another" });
    });
  });
}

const vault = z.strictObject({
  id,
  name: z.string(),
  address,
  deployBlock: blockNumber,
  collateral: token,
  priceDecimals: decimals.default(18),
  /** Whether the pool lends to it. If not, it has no ceiling and no principal to read. */
  creditManager: z.boolean().default(true),
  note: z.string().nullable().default(null),
});

const market = z.strictObject({
  // A market's file is named after it.
  id: id.refine(
    (text) => !["meta", "catalogue", "coverage"].includes(text),
    "a published file has that name, so choose another",
  ),
  name: z.string(),
  chain: id,
  underlying: token,
  pool: deployedToken,
  staking: deployedToken.nullish(),
  locker: z.strictObject({ address, deployBlock: blockNumber }).nullish(),
  /** Borrowers from the pool that are not vaults. */
  flashLenders: z.array(address).default([]),
  vaults: withUniqueIds(vault),
});

const chain = z.strictObject({
  id,
  chainId: z.int().positive(),
  name: z.string(),
  rpcUrlsVar: z.string(),
  explorer: z.url(),
  multicall3: address.default(MULTICALL3),
  minBlockSpacing: z.strictObject({ seconds: z.int().positive(), fromBlock: blockNumber }).optional(),
});

const registry = z
  .strictObject({ chains: withUniqueIds(chain), markets: withUniqueIds(market) })
  .superRefine(({ chains, markets }, context) => {
    markets.forEach((market, index) => {
      if (chains.some(({ id }) => id === market.chain)) return;
      const message = `expected one of ${chains.map(({ id }) => id).join(", ")}`;
      context.addIssue({ code: "custom", path: ["markets", index, "chain"], message });
    });
  });

export type RegistryConfig = z.input<typeof registry>;
export type Registry = z.output<typeof registry>;
export type Chain = z.output<typeof chain>;
export type Market = z.output<typeof market>;
export type Vault = z.output<typeof vault>;

export const parseRegistry = (input: RegistryConfig): Registry => parseConfig(registry, input, "registry");

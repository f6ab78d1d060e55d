// An app for real contracts. It imports nothing of Tidemark's, so that the benchmark can run it under Ponder too.
import { erc20Abi, erc721Abi, parseAbi, zeroAddress } from "viem";

export const factoryAbi = parseAbi([
  "event PairCreated(address indexed token0, address indexed token1, address pair, uint256)",
]);

export const pairAbi = parseAbi([
  "event Swap(address indexed sender, uint256 amount0In, uint256 amount1In, uint256 amount0Out, uint256 amount1Out, address indexed to)",
  "event Sync(uint112 reserve0, uint112 reserve1)",
  "event Transfer(address indexed from, address indexed to, uint256 value)",
  "function getReserves() view returns (uint112, uint112, uint32)",
  "function totalSupply() view returns (uint256)",
]);

export function defineContracts(factory, { tokens, nft, uniswap }, common = {}) {
  const children = factory({ address: uniswap, event: factoryAbi[0], parameter: "pair" });
  return {
    Token: { abi: erc20Abi, address: tokens, ...common },
    Nft: { abi: erc721Abi, address: nft, ...common },
    Factory: { abi: factoryAbi, address: uniswap, ...common },
    Pair: { abi: pairAbi, address: children, ...common },
  };
}

export function defineTables(table, primaryKey) {
  return {
    holding: table(
      "holding",
      (t) => ({ token: t.hex().notNull(), holder: t.hex().notNull(), balance: t.bigint().notNull() }),
      (c) => ({ key: primaryKey({ columns: [c.token, c.holder] }) }),
    ),
    item: table("item", (t) => ({ id: t.bigint().primaryKey(), owner: t.hex().notNull() })),
    pool: table("pool", (t) => ({
      address: t.hex().primaryKey(),
      symbols: t.text().notNull(),
      reserve0: t.bigint().notNull(),
      reserve1: t.bigint().notNull(),
      supply: t.bigint().notNull(),
      swaps: t.integer().notNull(),
    })),
    swap: table(
      "swap",
      (t) => ({
        block: t.bigint().notNull(),
        position: t.integer().notNull(),
        hash: t.hex().notNull(),
        time: t.bigint().notNull(),
        pool: t.hex().notNull(),
        buyer: t.hex().notNull(),
        sold: t.bigint().notNull(),
        bought: t.bigint().notNull(),
      }),
      (c) => ({ key: primaryKey({ columns: [c.block, c.position] }) }),
    ),
  };
}

export function defineHandlers({ holding, item, pool, swap }) {
  async function credit(db, token, holder, amount) {
    if (holder === zeroAddress) return;
    await db
      .insert(holding)
      .values({ token, holder, balance: amount })
      .onConflictDoUpdate((row) => ({ balance: row.balance + amount }));
  }

  async function transfer({ event, context }) {
    const { from, to, value } = event.args;
    await credit(context.db, event.log.address, from, -value);
    await credit(context.db, event.log.address, to, value);
  }

  return {
    "Token:Transfer": transfer,

    "Nft:Transfer": async ({ event, context }) => {
      const { to: owner, tokenId: id } = event.args;
      if (owner === zeroAddress) await context.db.delete(item, { id });
      else await context.db.insert(item).values({ id, owner }).onConflictDoUpdate({ owner });
    },

    "Factory:PairCreated": async ({ event, context }) => {
      const [token0, token1, address] = [0, 1, 2].map((place) => event.args[place]);
      const symbol = (token) => context.client.readContract({ address: token, abi: erc20Abi, functionName: "symbol" });
      const symbols = `${await symbol(token0)}/${await symbol(token1)}`;
      await context.db.insert(pool).values({ address, symbols, reserve0: 0n, reserve1: 0n, supply: 0n, swaps: 0 });
    },

    "Pair:Transfer": async ({ event, context }) => {
      await transfer({ event, context });
      // A pair mints its first shares to the zero address, and burns only its own.
      const { from, to, value } = event.args;
      const change = from === zeroAddress ? value : to === zeroAddress ? -value : 0n;
      await context.db.update(pool, { address: event.log.address }).set((row) => ({ supply: row.supply + change }));
    },

    "Pair:Sync": async ({ event, context }) => {
      await context.db.update(pool, { address: event.log.address }).set({ ...event.args });
    },

    "Pair:Swap": async ({ event, context }) => {
      const { amount0In, amount1In, amount0Out, amount1Out, to } = event.args;
      await context.db.update(pool, { address: event.log.address }).set((row) => ({ swaps: row.swaps + 1 }));
      await context.db.insert(swap).values({
        block: event.block.number,
        position: event.log.logIndex,
        hash: event.transaction.hash,
        time: event.block.timestamp,
        pool: event.log.address,
        buyer: to,
        sold: amount0In + amount1In,
        bought: amount0Out + amount1Out,
      });
    },
  };
}

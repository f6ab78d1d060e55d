import { defineConfig, erc20Abi, evmEvents, index, reconcile, table } from "tidemark";

/** Rocket Pool's rETH. Any token will do whose balances change only with a Transfer. */
const TOKEN = "0xae78736Cd615f374D3085123A210448E74Fc6393";

/** Mints come from it, and burns go to it. */
export const ZERO = "0x0000000000000000000000000000000000000000";

// The largest holders: /v1/tables/account?order=-balance
export const account = table(
  "account",
  (t) => ({ address: t.hex().primaryKey(), balance: t.bigint().notNull() }),
  (c) => ({ byBalance: index().on(c.balance) }),
);

// The newest transfers: /v1/tables/transfer?order=-id
export const transfer = table(
  "transfer",
  (t) => ({
    id: t.text().primaryKey(),
    timestamp: t.integer().notNull(),
    from: t.hex().notNull(),
    to: t.hex().notNull(),
    value: t.bigint().notNull(),
  }),
  (c) => ({ bySender: index().on(c.from), byRecipient: index().on(c.to) }),
);

export const token = evmEvents({
  id: "token",
  chainId: 1,
  // The name of a variable in .env. While it is not set, the chain is simulated.
  rpcUrlsVar: "ETH_RPC_URLS",
  // With no startBlock it reads from the deployment on, which balances need.
  contracts: { Token: { abi: erc20Abi, address: TOKEN } },
  tables: { account, transfer },
  on: {
    "Token:Transfer": async ({ event, context }) => {
      const { from, to, value } = event.args;
      const credit = (address: typeof to, amount: bigint) =>
        context.db
          .insert(account)
          .values({ address, balance: amount })
          .onConflictDoUpdate((row) => ({ balance: row.balance + amount }));

      if (from !== ZERO) await credit(from, -value);
      if (to !== ZERO) await credit(to, value);
      await context.db
        .insert(transfer)
        .values({ id: event.id, timestamp: Number(event.block.timestamp), from, to, value });
    },
  },
  // Each cycle compares some rows with the contract. A difference fails /health.
  checks: [
    reconcile(account, async (row, { client }) => ({
      balance: await client.readContract({
        address: TOKEN,
        abi: erc20Abi,
        functionName: "balanceOf",
        args: [row.address],
      }),
    })),
  ],
});

export default defineConfig({ sources: [token] });

import { expect } from "vitest";
import { evmEvents, table } from "../../../src/index.ts";
import { rowsOf } from "../events/logs-support.ts";
import { erc20Abi, eventChain, moveBalance, SOURCE, START, TOKEN } from "../events/support.ts";

export const source = SOURCE.id;

/** A row holds the logs of one commit, and is rewritten when final ones move to R2. */
export const eventTable = "tidemark_log_segments";

/** A table with a row for each event. */
export const rowTable = "tidemark_rows_events_transfer";

const account = table("account", (t) => ({ address: t.hex().primaryKey(), balance: t.bigint().notNull() }));
const transfer = table("transfer", (t) => ({ id: t.text().primaryKey(), block: t.integer().notNull() }));

const token = evmEvents({
  ...SOURCE,
  contracts: { Token: { abi: erc20Abi, address: TOKEN, startBlock: START } },
  tables: { account, transfer },
  on: {
    "Token:Transfer": async ({ event: { id, args, block }, context: { db } }) => {
      await db.insert(transfer).values({ id, block: Number(block.number) });
      await moveBalance(db, account, args);
    },
  },
});

export async function start(variables) {
  // The cap keeps pages short.
  const nodes = [{ logRangeCap: { blocks: 5, style: "geth" } }];
  const chain = await eventChain({ history: { blocks: 150, transfers: 30 }, nodes });
  const worker = await chain.deploy(token, variables);
  const { node } = chain;
  const pages = { blocks: 400, transfers: 900 };
  return {
    worker,
    node,
    async produce(amount) {
      // The head of a node that has stalled is in the past, and new blocks have to reach the present.
      const behind = Math.ceil((Date.now() / 1000 - (await chain.header()).time) / 2);
      await chain.mine(amount === "pages" ? pages : { blocks: Math.max(3, behind), transfers: 12 });
    },
    async expectMirrored() {
      const { balances, transfers } = (await chain.books()).tokens[TOKEN];
      const rows = await rowsOf(account);
      expect(Object.fromEntries(rows.map(({ address, balance }) => [address, String(balance)]))).toEqual(balances);
      expect(await rowsOf(transfer)).toHaveLength(transfers);
    },
    repeatDeliveries: () => node.set({ repeatedLogs: true }),
    async openGap() {
      await node.set({ logsPrunedBelow: { block: (await chain.head()) + 4 } });
      await chain.mine({ blocks: 6, transfers: 12 });
    },
    stall: async (stalled) => node.set({ frozenAt: stalled ? (await chain.header()).time : null }),
  };
}

// A token and a factory's pools, with each kind of table and a series, and what they must hold after some logs.
import { toEventSelector } from "viem";
import { defineConfig, evmEvents, factory, reconcile, table } from "../../../src/index.ts";
import { isTransfer, Token } from "../events/logs-support.ts";
import {
  erc20Abi,
  FACTORY,
  moveBalance,
  pairAbi,
  pairCreated,
  SOURCE,
  START,
  TOKEN,
  ZERO_ADDRESS,
} from "../events/support.ts";

export const OTHER_TOKEN = "0x70c0000000000000000000000000000000000002";

export const MAX_LAG = 300;

/**
 * An edited handler and an added column are only replayed. An added event and an added contract have their history
 * read first.
 */
export const EDITS = ["edited handler", "added column", "added event", "added contract"];

/** Every handler is a new function each time, as in a new bundle. */
export function configAfter(edits) {
  const [hasNewHandler, hasColumn, hasEvent, hasContract] = EDITS.map((edit) => edits.includes(edit));
  const account = table("account", (t) => ({ address: t.hex().primaryKey(), balance: t.bigint().notNull() }));
  const pool = table("pool", (t) => ({
    address: t.hex().primaryKey(),
    swaps: t.integer(),
    reserve: t.bigint(),
    created: t.integer(),
  }));
  const eventRow = (t) => ({ id: t.text().primaryKey(), block: t.integer().notNull(), amount: t.bigint().notNull() });
  const transfer = table("transfer", (t) => ({ ...eventRow(t), ...(hasColumn && { sender: t.hex().notNull() }) }));
  const swap = table("swap", eventRow);

  async function onTransfer({ event: { id, args, block }, context: { db } }) {
    const row = { id, block: Number(block.number), amount: args.value };
    await db.insert(transfer).values({ ...row, ...(hasColumn && { sender: args.from }) });
    await moveBalance(db, account, args);
  }

  async function onSwap({ event: { id, log, block, args }, context: { db } }) {
    const amount = hasNewHandler ? args.amount1In : args.amount0In;
    await db.insert(swap).values({ id, block: Number(block.number), amount });
    await db
      .insert(pool)
      .values({ address: log.address, swaps: 1 })
      .onConflictDoUpdate((row) => ({ swaps: (row.swaps ?? 0) + 1 }));
  }

  const setPool = (db, address, values) =>
    db
      .insert(pool)
      .values({ address, ...values })
      .onConflictDoUpdate(values);
  const onSync = ({ event, context }) => setPool(context.db, event.log.address, { reserve: event.args.reserve0 });
  const onCreated = ({ event, context }) =>
    setPool(context.db, event.args.pair, { created: Number(event.block.number) });

  const balanceOnChain = reconcile(account, async ({ address }, { client }) => ({
    balance: await client.readContract({ address: TOKEN, abi: erc20Abi, functionName: "balanceOf", args: [address] }),
  }));

  const pools = factory({ address: FACTORY, event: pairCreated, parameter: "pair" });
  const source = evmEvents({
    ...SOURCE,
    contracts: {
      Token,
      Pair: { abi: pairAbi, address: pools, startBlock: START },
      ...(hasContract && { Factory: { abi: [pairCreated], address: FACTORY, startBlock: START } }),
      ...(hasContract && { Other: { ...Token, address: OTHER_TOKEN } }),
    },
    tables: { account, pool, transfer, swap },
    on: {
      "Token:Transfer": onTransfer,
      "Pair:Swap": onSwap,
      ...(hasEvent && { "Pair:Sync": onSync }),
      ...(hasContract && { "Factory:PairCreated": onCreated }),
      ...(hasContract && {
        "Other:Transfer": ({ event, context }) => setPool(context.db, OTHER_TOKEN, { reserve: event.args.value }),
      }),
    },
    maxLag: `${MAX_LAG}s`,
    retain: { swap: "20m" },
    interval: "10m",
    series: [{ id: "volume", event: "Token:Transfer", value: ({ event }) => event.args.value, decimals: 18 }],
    checks: [balanceOnChain],
  });
  const derived = [{ id: "doubled", inputs: { volume: "volume" }, value: ({ volume }) => 2 * volume }];
  return defineConfig({ sources: [source], derived });
}

const SWAP = toEventSelector(pairAbi[0]);

export const isSwap = ({ topics }) => topics[0] === SWAP;

/** The balance of each account and the count of each pool's swaps, which no edit changes. */
export function totalsOf(logs) {
  const [balances, swaps] = [{}, {}];
  for (const { topics, data } of logs.filter(isTransfer)) {
    const [from, to] = topics.slice(1).map((topic) => `0x${topic.slice(-40)}`);
    balances[from] = String(BigInt(balances[from] ?? 0) - BigInt(data));
    balances[to] = String(BigInt(balances[to] ?? 0) + BigInt(data));
  }
  delete balances[ZERO_ADDRESS];
  for (const { address } of logs.filter(isSwap)) swaps[address] = (swaps[address] ?? 0) + 1;
  return { account: balances, pool: swaps };
}

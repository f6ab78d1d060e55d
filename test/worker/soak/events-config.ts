// A token and a factory's pools, with each kind of table and a series, and what they must hold after some logs.
import { toEventSelector } from "viem";
import { defineConfig, evmEvents, factory, reconcile, table } from "../../../src/index.ts";
import { isTransfer, Token } from "../events/logs-support.ts";
import { erc20Abi, FACTORY, pairAbi, pairCreated, SOURCE, START, TOKEN, ZERO_ADDRESS } from "../events/support.ts";

const account = table("account", (t) => ({ address: t.hex().primaryKey(), balance: t.bigint().notNull() }));
const pool = table("pool", (t) => ({ address: t.hex().primaryKey(), swaps: t.integer(), reserve: t.bigint() }));
const eventRow = (t) => ({ id: t.text().primaryKey(), block: t.integer().notNull(), amount: t.bigint().notNull() });
const transfer = table("transfer", eventRow);
const swap = table("swap", eventRow);

const pools = factory({ address: FACTORY, event: pairCreated, parameter: "pair" });

async function onTransfer({ event: { id, args, block }, context: { db } }) {
  await db.insert(transfer).values({ id, block: Number(block.number), amount: args.value });
  for (const [address, change] of [
    [args.from, -args.value],
    [args.to, args.value],
  ]) {
    if (address === ZERO_ADDRESS) continue;
    await db
      .insert(account)
      .values({ address, balance: change })
      .onConflictDoUpdate((row) => ({ balance: row.balance + change }));
  }
}

async function recordSwap({ event: { id, log, block }, context: { db } }, amount) {
  await db.insert(swap).values({ id, block: Number(block.number), amount });
  await db
    .insert(pool)
    .values({ address: log.address, swaps: 1 })
    .onConflictDoUpdate((row) => ({ swaps: (row.swaps ?? 0) + 1 }));
}

function onSync({ event: { log, args }, context: { db } }) {
  const reserve = args.reserve0;
  return db.insert(pool).values({ address: log.address, reserve }).onConflictDoUpdate({ reserve });
}

const balanceOnChain = reconcile(account, async ({ address }, { client }) => ({
  balance: await client.readContract({ address: TOKEN, abi: erc20Abi, functionName: "balanceOf", args: [address] }),
}));

function configWith(on) {
  const source = evmEvents({
    ...SOURCE,
    contracts: { Token, Pair: { abi: pairAbi, address: pools, startBlock: START } },
    tables: { account, pool, transfer, swap },
    on: { "Token:Transfer": onTransfer, "Pair:Swap": (call) => recordSwap(call, call.event.args.amount0In), ...on },
    maxLag: "5m",
    retain: { swap: "20m" },
    interval: "10m",
    series: [{ id: "volume", event: "Token:Transfer", value: ({ event }) => event.args.value, decimals: 18 }],
    checks: [balanceOnChain],
  });
  const derived = [{ id: "doubled", inputs: { volume: "volume" }, value: ({ volume }) => 2 * volume }];
  return defineConfig({ sources: [source], derived });
}

export const FIRST_CONFIG = configWith({});

/** The first is only replayed. The second has the history of a further event read first. */
export const EDITED_CONFIGS = [
  configWith({ "Pair:Swap": (call) => recordSwap(call, call.event.args.amount1In) }),
  configWith({ "Pair:Sync": onSync }),
];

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

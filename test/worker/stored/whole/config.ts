// One deployment with every kind of source and of stored thing. Recordings were made with it, so add to it only in a
// way that they can be opened with.
import { defineConfig, evmEvents, factory, index, primaryKey, table } from "../../../../src/index.ts";
import { erc20Abi, FACTORY, pairAbi, pairCreated, SOURCE, START, TOKEN, ZERO_ADDRESS } from "../../events/support.ts";
import { blockHoursAgo, sourceOf, tokenSeries } from "../../support/evm.ts";
import { asleep } from "../../support/exchange.ts";
import { lendingConfig } from "../../support/stellar.ts";
import { EXCHANGE_ROUTES, LENDING_ROUTES } from "../scenarios.ts";

const account = table(
  "account",
  (t) => ({ address: t.hex().primaryKey(), balance: t.bigint().notNull() }),
  (c) => ({ byBalance: index().on(c.balance) }),
);

const pool = table("pool", (t) => ({ address: t.hex().primaryKey(), token0: t.hex(), swaps: t.integer().default(0) }));

const swap = table("swap", (t) => ({ id: t.text().primaryKey(), amount: t.bigint().notNull() }));

const everyType = table(
  "every_type",
  (t) => ({
    block: t.integer(),
    logIndex: t.integer(),
    bigint: t.bigint(),
    text: t.text(),
    real: t.real(),
    boolean: t.boolean(),
    hex: t.hex(),
    json: t.json(),
  }),
  (c) => ({ pk: primaryKey({ columns: [c.block, c.logIndex] }), byBigint: index().on(c.bigint) }),
);

async function onTransfer({ event: { args, block, log }, context: { db } }) {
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
  const turn = Number(args.value % 3n);
  await db.insert(everyType).values({
    block: Number(block.number),
    logIndex: log.logIndex,
    bigint: [2n ** 256n - block.number, block.number - 2n ** 255n, null][turn],
    text: [`a\0b \ud800 \ufdd00041 '"\\ \u{1f600}`, null, ""][turn],
    real: [null, Number(block.number) * 1e-300, -0.1][turn],
    boolean: [true, false, null][turn],
    hex: [args.to, "0x", null][turn],
    json: [{ value: args.value, like: ["5n", "\0"] }, null, [1.5]][turn],
  });
}

async function onSwap({ event: { id, args, log }, context: { client, db } }) {
  const { address } = log;
  const token0 = await client.readContract({ address, abi: pairAbi, functionName: "token0" });
  await db.insert(swap).values({ id, amount: args.amount0In });
  await db
    .insert(pool)
    .values({ address, token0, swaps: 1 })
    .onConflictDoUpdate((row) => ({ swaps: row.swaps + 1 }));
}

const Token = { abi: erc20Abi, address: TOKEN, startBlock: START };

const pools = factory({ address: FACTORY, event: pairCreated, parameter: "pair" });

const exchange = () => asleep({ engine: { retain: { engine_fills: "1m" } } });

export const gridSeries = () => tokenSeries(blockHoursAgo(29));

export const wholeConfig = () =>
  defineConfig({
    sources: [
      evmEvents({
        ...SOURCE,
        contracts: { Token, Pair: { abi: pairAbi, address: pools, startBlock: START } },
        tables: { account, pool, swap, everyType },
        on: { "Token:Transfer": onTransfer, "Pair:Swap": onSwap },
        retain: { swap: "5m" },
        maxLag: "1h",
        interval: "1m",
        series: [
          { id: "volume", event: "Token:Transfer", value: ({ event }) => event.args.value, decimals: 18 },
          { id: "swaps", event: "Pair:Swap" },
        ],
      }),
      evmEvents({ ...SOURCE, id: "plain", contracts: { Token }, maxLag: "1h" }),
      sourceOf(gridSeries(), { rpcUrlsVar: "GRID_URLS" }),
      ...lendingConfig().sources,
      ...exchange().sources,
    ],
    plugins: exchange().plugins,
    derived: [
      { id: "cap", inputs: { supply: "supply", price: "price" }, value: ({ supply, price }) => supply * price },
    ],
    alerts: [{ id: "supplied", series: "supply", above: 0, webhookVar: "HOOK_URL" }],
  });

/** Blocks are 2 s apart, and the newest 80 are not final. */
export const HISTORY = { blocks: 400, transfers: 40, holders: 6, pools: 3, swaps: 20 };

export const DATA_ROUTES = [
  ...["account?order=-balance", "pool", "swap", "every_type", "every_type?order=-bigint", "token_transfer"].map(
    (query) => `/v1/tables/${query}`,
  ),
  ...["volume", "swaps", "supply", "price", "cap"].map((id) => `/v1/series/${id}`),
  "/v1/snapshots/chain",
  ...LENDING_ROUTES,
  ...EXCHANGE_ROUTES,
];

export const FILLS_ROUTE = "/v1/exchange/fills?limit=400";

/** `retain` has deleted some of their rows. */
export const RETAINED_ROUTES = ["/v1/tables/swap", FILLS_ROUTE];

export const FILE_ROUTES = ["/data/series.volume.json", "/data/lending.days.json", "/archive/manifest.json"];

export const STATE_ROUTES = ["/health", "/v1/status", "/v1/coverage", "/v1/alerts"];

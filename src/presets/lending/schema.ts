import { index, integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import type { Listing, MarketState, Params, Position, SupplyPosition } from "./shapes.ts";

// Everything here is made from the stored events and snapshots, or polled. Amounts are text, since they pass 64 bits.

export const markets = sqliteTable("lending_markets", {
  /** `<hub>:<asset>`. One token can be a market in several hubs. */
  id: text().primaryKey(),
  hubId: integer("hub_id").notNull(),
  asset: text().notNull(),
  /** The pool's last row. Like `params`, it is null only for a market that was created in ledgers never read. */
  state: text({ mode: "json" }).$type<MarketState>(),
  params: text({ mode: "json" }).$type<Params>(),
  /** By spoke. */
  listings: text({ mode: "json" }).notNull().$type<Record<string, Listing>>(),
  /** When `state`, and when `params`, were last set. */
  ledger: integer().notNull(),
  paramsLedger: integer("params_ledger").notNull(),
});

export type Market = typeof markets.$inferSelect;

export const accounts = sqliteTable(
  "lending_accounts",
  {
    id: integer().primaryKey(),
    owner: text().notNull(),
    /** Null between a mint and the account's first batch. */
    spoke: integer(),
    mode: integer(),
    closed: integer({ mode: "boolean" }).notNull(),
    /** An account has at most ten positions and they are read together, so they share its row. */
    supply: text({ mode: "json" }).notNull().$type<SupplyPosition[]>(),
    debt: text({ mode: "json" }).notNull().$type<Position[]>(),
    /** The ledger of the account's last change. */
    ledger: integer().notNull(),
    /** The last ledger at which all its positions were known, by its creation or by a snapshot. */
    wholeAt: integer("whole_at").notNull(),
  },
  (table) => [
    index("lending_accounts_closed").on(table.closed),
    index("lending_accounts_owner").on(table.owner, table.closed),
  ],
);

export type Account = typeof accounts.$inferSelect;

export type Side = "supply" | "debt";

export const ACCOUNTS_PER_SUM = 250;

export const EVERY_ACCOUNT = -1;

/** The shares that open accounts hold, kept up with them so that an audit need not read them all. */
export const shareSums = sqliteTable("lending_shares", {
  /** The accounts' ids divided by `ACCOUNTS_PER_SUM`, or `EVERY_ACCOUNT`. */
  part: integer().primaryKey(),
  /** By `<side> <market>`. */
  sums: text({ mode: "json" }).notNull().$type<Record<string, string>>(),
});

export type SumsRow = typeof shareSums.$inferSelect;

/** History, activity and liquidations share one order: a key is the ledger, and six digits for a place within it. */
export const KEYS_PER_LEDGER = 1_000_000;

export const keyAfter = (ledger: number): number => (ledger + 1) * KEYS_PER_LEDGER - 1;

const moment = () => ({ key: integer().primaryKey(), ledger: integer().notNull(), at: integer().notNull() });

const origin = () => ({ ...moment(), eventId: text("event_id").notNull(), txHash: text("tx_hash").notNull() });

/** A market at the end of each ledger that changed it. */
export const history = sqliteTable(
  "lending_history",
  {
    ...moment(),
    market: text().notNull(),
    state: text({ mode: "json" }).notNull().$type<MarketState>(),
    /** Null while the market's params are not known. */
    borrowRate: text("borrow_rate"),
    depositRate: text("deposit_rate"),
  },
  (table) => [index("lending_history_market").on(table.market, table.at)],
);

export type HistoryRow = typeof history.$inferSelect;

export const activity = sqliteTable(
  "lending_activity",
  {
    ...origin(),
    kind: text().notNull(),
    account: integer(),
    market: text(),
    side: text().$type<Side>(),
    amount: text(),
    /** What the position holds afterwards, and by how much that changed. The change is unknown just after a gap. */
    shares: text(),
    sharesChange: text("shares_change"),
    detail: text({ mode: "json" }).$type<Record<string, unknown>>(),
  },
  (table) => [
    index("lending_activity_account").on(table.account),
    index("lending_activity_market").on(table.market),
    index("lending_activity_kind").on(table.kind),
  ],
);

export type ActivityRow = typeof activity.$inferSelect;

/** In Transfer mode the events give only `gross`, and the rest is null. */
export interface Seizure {
  market: string;
  gross: string;
  net: string | null;
  fee: string | null;
  feeShares: string | null;
}

export const liquidations = sqliteTable(
  "lending_liquidations",
  {
    ...origin(),
    account: integer().notNull(),
    liquidator: text().notNull(),
    /** The account that was credited with the collateral; null in Transfer mode. */
    receiver: integer(),
    repaidUsd: text("repaid_usd").notNull(),
    bonusBps: integer("bonus_bps").notNull(),
    repaid: text({ mode: "json" }).notNull().$type<{ market: string; amount: string }[]>(),
    seized: text({ mode: "json" }).notNull().$type<Seizure[]>(),
  },
  (table) => [
    index("lending_liquidations_account").on(table.account),
    index("lending_liquidations_liquidator").on(table.liquidator),
  ],
);

export type LiquidationRow = typeof liquidations.$inferSelect;

export interface Price {
  /** Of one whole token, to 18 places. Null, with a `problem`, if the contracts would refuse it. */
  usd: string | null;
  problem: string | null;
  /** When the oracle published it. */
  at: number | null;
}

/** What `is_liquidatable` said, or why it said nothing. */
export type Verdict = { ledger: number; liquidatable: boolean } | { reason: string };

/** One row: what was last polled, and how the ranking made from it divides. */
export const watch = sqliteTable("lending_watch", {
  id: integer().primaryKey(),
  /** 0 until a poll has succeeded. */
  polledAt: integer("polled_at").notNull(),
  /** By asset. */
  prices: text({ mode: "json" }).notNull().$type<Record<string, Price>>(),
  symbols: text({ mode: "json" }).notNull().$type<Record<string, string | null>>(),
  rankedLedger: integer("ranked_ledger").notNull(),
  counts: text({ mode: "json" }).notNull().$type<Record<"liquidatable" | "unknown" | "healthy", number>>(),
  /** By account. */
  verdicts: text({ mode: "json" }).notNull().$type<Record<string, Verdict>>(),
});

export type Watch = typeof watch.$inferSelect;

/** The database bills rows and not bytes, so a ranking that changes with every price is a few long rows. */
export const ACCOUNTS_PER_PART = 20_000;

/** Every account with debt: the liquidatable, then those that cannot be valued, then the healthy, each worst first. */
export const ranking = sqliteTable("lending_ranking", {
  part: integer().primaryKey(),
  accounts: text({ mode: "json" }).notNull().$type<number[]>(),
});

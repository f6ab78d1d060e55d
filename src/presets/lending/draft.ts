import type { SorobanEvent } from "../../chains/soroban/event.ts";
import { type Database, inList } from "../../store/database.ts";
import { upsert, type Write } from "../../store/write.ts";
import {
  type Account,
  type ActivityRow,
  accounts,
  activity,
  type HistoryRow,
  history,
  KEYS_PER_LEDGER,
  type LiquidationRow,
  liquidations,
  type Market,
  markets,
  type SumsRow,
} from "./schema.ts";
import { marketKey } from "./shapes.ts";
import { ShareSums, sumsOver } from "./share-sums.ts";

export type Activity = Pick<ActivityRow, "kind"> & Partial<ActivityRow>;

/** The rows that one commit changes, in memory until they are written together. */
export class Draft {
  /** By ledger and market, so that a ledger's last row wins. */
  readonly history = new Map<string, HistoryRow>();
  readonly liquidations: LiquidationRow[] = [];
  readonly #markets: Map<string, Market>;
  readonly #accounts: Map<number, Account>;
  readonly #changedMarkets = new Set<Market>();
  readonly #changedAccounts = new Set<Account>();
  readonly #activity: (typeof activity.$inferInsert)[] = [];
  readonly #storedSums: SumsRow[];
  /** Without the accounts that may change, until they are written. */
  readonly #sums: ShareSums;
  #lastKey = 0;

  private constructor(allMarkets: Market[], someAccounts: Account[], sums: SumsRow[]) {
    this.#markets = new Map(allMarkets.map((market) => [market.id, market]));
    this.#accounts = new Map(someAccounts.map((account) => [account.id, account]));
    this.#storedSums = sums;
    this.#sums = new ShareSums(sums);
    this.#count(-1n);
  }

  static async over(db: Database, accountIds: readonly number[]): Promise<Draft> {
    const wanted = db
      .select()
      .from(accounts)
      .where(inList(accounts.id, new Set(accountIds)));
    return new Draft(...(await db.batch([db.select().from(markets), wanted, sumsOver(db, accountIds)])));
  }

  /** The market, to be changed. */
  market(id: string): Market {
    const unknown = { state: null, params: null, listings: {}, ledger: 0, paramsLedger: 0 };
    const market = this.#markets.get(id) ?? { id, ...marketKey(id), ...unknown };
    this.#markets.set(id, market);
    this.#changedMarkets.add(market);
    return market;
  }

  /** Makes sure that the market has a row, so that what is missing from it gets asked for. */
  mention(id: string): void {
    if (!this.#markets.has(id)) this.market(id);
  }

  /** The account, to be changed, if there is one. */
  find(id: number, ledger: number): Account | undefined {
    const account = this.#accounts.get(id);
    if (account) this.#changedAccounts.add(Object.assign(account, { ledger }));
    return account;
  }

  /** The same, but made if need be: the controller announces no account, so any mention may be the first. */
  account(id: number, owner: string, ledger: number): Account {
    if (!this.#accounts.has(id)) {
      const empty = { spoke: null, mode: null, closed: false, supply: [], debt: [], wholeAt: 0 };
      this.#accounts.set(id, { id, owner, ledger, ...empty });
    }
    return Object.assign(this.find(id, ledger) as Account, { owner });
  }

  /** The next place in the order that all records share. */
  place({ ledger, closedAt }: SorobanEvent) {
    this.#lastKey = Math.max(this.#lastKey + 1, ledger * KEYS_PER_LEDGER);
    return { key: this.#lastKey, ledger, at: closedAt };
  }

  origin(event: SorobanEvent) {
    return { ...this.place(event), eventId: event.id, txHash: event.txHash };
  }

  log(event: SorobanEvent, entry: Activity): void {
    this.#activity.push(Object.assign(this.origin(event), entry));
  }

  #count(sign: bigint): void {
    for (const account of this.#accounts.values()) if (!account.closed) this.#sums.add(account, sign);
  }

  /** Ends the draft. */
  writes(): Write[] {
    this.#count(1n);
    return [
      ...this.#sums.replacing(this.#storedSums),
      upsert(markets, this.#changedMarkets),
      upsert(accounts, this.#changedAccounts),
      upsert(history, this.history.values()),
      upsert(activity, this.#activity),
      upsert(liquidations, this.liquidations),
    ];
  }
}

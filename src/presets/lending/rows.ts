import { omit, pick } from "es-toolkit";
import type { SorobanEvent } from "../../chains/soroban/event.ts";
import type { CachedTable, RowCache } from "../../store/row-cache.ts";
import {
  type Account,
  type ActivityRow,
  accounts,
  activity,
  EVERY_ACCOUNT,
  type HistoryRow,
  history,
  KEYS_PER_LEDGER,
  type LiquidationRow,
  liquidations,
  type Market,
  markets,
  shareSums,
} from "./schema.ts";
import { marketKey } from "./shapes.ts";
import { ShareSums, sumsPart } from "./share-sums.ts";

/** Of an account. They seldom change, and D1 bills for their indexes whenever they are written. */
const INDEXED = ["owner", "closed"] as const;

/** The lending tables in a row cache. Markets and accounts are handed out to be changed in place. */
export class LendingRows {
  readonly #cache: RowCache;
  readonly #markets: CachedTable<typeof markets>;
  readonly #accounts: CachedTable<typeof accounts>;
  /** By ledger and market. */
  readonly #historyRows = new Map<string, HistoryRow>();
  #lastKey = 0;

  private constructor(cache: RowCache) {
    this.#cache = cache;
    this.#markets = cache.table(markets);
    this.#accounts = cache.table(accounts);
  }

  /** Loads every market and these accounts, runs `change`, and brings the running share sums up to date. */
  static async edit(cache: RowCache, accountIds: readonly number[], change: (rows: LendingRows) => void) {
    const rows = new LendingRows(cache);
    const sumRows = cache.table(shareSums);
    rows.#markets.wantAll();
    sumRows.want({ part: EVERY_ACCOUNT });
    for (const id of new Set(accountIds)) {
      rows.#accounts.want({ id });
      sumRows.want({ part: sumsPart(id) });
    }
    await cache.load();

    const storedSums = sumRows.values();
    const sums = new ShareSums(storedSums);
    const openAccounts = () => rows.#accounts.values().filter(({ closed }) => !closed);
    for (const account of openAccounts()) sums.add(account, -1n);
    const stored = rows.#accounts.values().map((account) => ({ account, ...pick(account, INDEXED) }));
    change(rows);
    for (const { account, ...before } of stored) {
      if (INDEXED.some((field) => account[field] !== before[field])) rows.#accounts.put(account);
    }
    for (const account of openAccounts()) sums.add(account);
    for (const row of sums.changedRows(storedSums)) sumRows.put(row);
  }

  market(id: string): Market {
    const unknown = { state: null, params: null, listings: {}, ledger: 0, paramsLedger: 0 };
    return this.#markets.put(this.#markets.get({ id }) ?? { id, ...marketKey(id), ...unknown });
  }

  /** A market needs a row, even an empty one, for the watcher to ask the views for its state. */
  ensureMarket(id: string): void {
    if (!this.#markets.get({ id })) this.market(id);
  }

  existingAccount(id: number, ledger: number): Account | undefined {
    const account = this.#accounts.get({ id });
    return account && this.#accounts.update(account, { ...omit(account, ["id", ...INDEXED]), ledger });
  }

  /** Creates the account if need be: the controller announces no account, so any mention may be the first. */
  account(id: number, owner: string, ledger: number): Account {
    const existing = this.existingAccount(id, ledger);
    if (existing) return Object.assign(existing, { owner });
    const empty = { spoke: null, mode: null, closed: false, supply: [], debt: [], wholeAt: 0 };
    return this.#accounts.put({ id, owner, ledger, ...empty });
  }

  /** The next key in the order that history, activity and liquidations share, with the event's ledger and time. */
  #nextKey({ ledger, closedAt }: SorobanEvent) {
    this.#lastKey = Math.max(this.#lastKey + 1, ledger * KEYS_PER_LEDGER);
    return { key: this.#lastKey, ledger, at: closedAt };
  }

  origin(event: SorobanEvent) {
    return { ...this.#nextKey(event), eventId: event.id, txHash: event.txHash };
  }

  /** A market has one row of history for each ledger, which holds its last state in that ledger. */
  recordState(event: SorobanEvent, fields: Omit<HistoryRow, "key" | "ledger" | "at">): void {
    const slot = `${event.ledger} ${fields.market}`;
    const row = Object.assign(this.#historyRows.get(slot) ?? this.#nextKey(event), fields);
    this.#historyRows.set(slot, this.#cache.table(history).put(row));
  }

  log(event: SorobanEvent, entry: Pick<ActivityRow, "kind"> & Partial<ActivityRow>): void {
    this.#cache.table(activity).put(Object.assign(this.origin(event), entry));
  }

  addLiquidation(row: LiquidationRow): void {
    this.#cache.table(liquidations).put(row);
  }
}

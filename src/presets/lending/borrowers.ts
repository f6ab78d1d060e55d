import { between, gt, inArray } from "drizzle-orm";
import { memoize, range } from "es-toolkit";
import type { ChainContext } from "../../chains/soroban/protocol.ts";
import type { Host } from "../../runtime/source.ts";
import type { Database } from "../../store/database.ts";
import type { Holdings } from "./health.ts";
import { openAccounts } from "./queries.ts";
import { ACCOUNTS_PER_SUM, type Account, accounts, activity, keyAfter } from "./schema.ts";

/** After a longer absence it is cheaper to read every account than the activity since. */
const MAX_LEDGERS_BEHIND = 1_000;
/** A value in an object's storage may take 2 MB, and an account with ten positions takes 1.5 KB. */
const IDS_PER_PAGE = 1_000;
const CHECKPOINT_KEY = "borrowers";

type Borrower = Holdings & { ledger: number };

/** The state of the accounts table that the saved pages are a copy of. */
interface Checkpoint {
  epoch: string;
  ledger: number;
  pages: number;
}

const pageNumber = (id: number): number => Math.floor(id / IDS_PER_PAGE);
const pageKey = (page: number): string => `borrowers:${page}`;

/**
 * The accounts with debt, kept in memory so that a new price reads no rows. An object loses its memory after 10 s
 * without work, which on the Free plan is after every poll, so a copy is saved in the object's own storage.
 */
export class Borrowers {
  readonly all = new Map<number, Borrower>();
  readonly #storage: Host["memory"];
  readonly #changedPages = new Set<number>();
  #asOf: Omit<Checkpoint, "pages"> | undefined;
  #fromSavedCopy = false;
  #saved: Checkpoint | undefined;
  /** One string for each market, where parsing gives one for each position. */
  readonly #intern = memoize((market: string) => market);

  constructor(storage: Host["memory"]) {
    this.#storage = storage;
  }

  /** Starts from the saved copy, if there is one. */
  load(): void {
    this.#saved = this.#storage.get<Checkpoint>(CHECKPOINT_KEY);
    this.#asOf = this.#saved;
    this.#fromSavedCopy = this.#saved !== undefined;
    for (const page of range(this.#saved?.pages ?? 0)) {
      for (const [id, borrower] of this.#storage.get<[number, Borrower][]>(pageKey(page)) ?? [])
        this.#set(id, borrower);
    }
  }

  /** A saved copy would hide an edited row for good, so one slice of the accounts is read again, another each turn. */
  async recheck(db: Database, turn: number): Promise<void> {
    if (!this.#fromSavedCopy) return;
    this.#fromSavedCopy = false;
    const lastId = [...this.all.keys()].reduce((a, b) => Math.max(a, b), 0);
    const first = (turn % (Math.floor(lastId / ACCOUNTS_PER_SUM) + 1)) * ACCOUNTS_PER_SUM;
    const slice = between(accounts.id, first, first + ACCOUNTS_PER_SUM - 1);
    this.#update(await db.select().from(accounts).where(slice));
  }

  /** Catches up with the tables, and says whether any account has changed. */
  async refresh({ db, state: { epoch, cursor } }: ChainContext): Promise<boolean> {
    const known = this.#asOf;
    this.#asOf = undefined;
    // A cursor that has gone back is a restored database's.
    const follows = known?.epoch === epoch && cursor >= known.ledger && cursor - known.ledger <= MAX_LEDGERS_BEHIND;
    if (!follows) {
      this.all.clear();
      for (const page of range(Math.max(1, this.#saved?.pages ?? 0))) this.#changedPages.add(page);
      for await (const rows of openAccounts(db)) this.#update(rows);
    } else if (cursor > known.ledger) {
      const active = db
        .select({ id: activity.account })
        .from(activity)
        .where(gt(activity.key, keyAfter(known.ledger)));
      this.#update(await db.select().from(accounts).where(inArray(accounts.id, active)));
    }
    this.#asOf = { epoch, ledger: cursor };

    const changed = this.#changedPages.size > 0;
    if (changed || cursor - (this.#saved?.ledger ?? 0) > MAX_LEDGERS_BEHIND / 2) this.#save(epoch, cursor);
    return changed;
  }

  /** Writes that no `await` separates are stored together, so the pages always match the checkpoint. */
  #save(epoch: string, ledger: number): void {
    const byPage = Map.groupBy(this.all, ([id]) => pageNumber(id));
    const pages = Math.max(-1, ...byPage.keys()) + 1;
    // A page past the saved ones may hold what an earlier copy left.
    for (let page = this.#saved?.pages ?? 0; page < pages; page++) this.#changedPages.add(page);
    for (const page of this.#changedPages) this.#storage.put(pageKey(page), byPage.get(page) ?? []);
    this.#changedPages.clear();
    this.#saved = { epoch, ledger, pages };
    this.#storage.put(CHECKPOINT_KEY, this.#saved);
  }

  #update(rows: readonly Pick<Account, "id" | "supply" | "debt" | "ledger">[]): void {
    for (const row of rows) {
      this.#changedPages.add(pageNumber(row.id));
      if (row.debt.length > 0) this.#set(row.id, row);
      else this.all.delete(row.id);
    }
  }

  #set(id: number, { supply, debt, ledger }: Borrower): void {
    this.all.set(id, {
      ledger,
      supply: supply.map(({ market, shares, liquidationThreshold }) => ({
        market: this.#intern(market),
        shares,
        liquidationThreshold,
      })),
      debt: debt.map(({ market, shares }) => ({ market: this.#intern(market), shares })),
    });
  }
}

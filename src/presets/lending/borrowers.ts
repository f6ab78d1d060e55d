import { gt, inArray } from "drizzle-orm";
import { memoize } from "es-toolkit";
import type { Visit } from "../../chains/soroban/projection.ts";
import { int } from "../../store/database.ts";
import type { Holdings } from "./health.ts";
import { openAccounts } from "./queries.ts";
import { type Account, accounts, activity, keyAfter } from "./schema.ts";

/** After a longer absence it is cheaper to read every account than the activity since. */
const MAX_LEDGERS_BEHIND = 1_000;

/** The accounts with debt, kept in the source's memory so that a new price costs no rows. */
export class Borrowers {
  readonly all = new Map<number, Holdings & { ledger: number }>();
  #asOf: { epoch: string; ledger: number } | undefined;
  /** One string for each market, where parsing gives one for each position. */
  readonly #shared = memoize((market: string) => market);

  /** Catches up with the tables, and says whether any account has changed. */
  async refresh({ db, state: { epoch, cursor } }: Visit): Promise<boolean> {
    const known = this.#asOf;
    if (known?.epoch === epoch && known.ledger === cursor) return false;
    this.#asOf = undefined;

    // A cursor that has gone back is a restored database's.
    const follows = known?.epoch === epoch && cursor > known.ledger && cursor - known.ledger <= MAX_LEDGERS_BEHIND;
    let changed = true;
    if (follows) {
      const active = db
        .select({ id: activity.account })
        .from(activity)
        .where(gt(activity.key, int(keyAfter(known.ledger))));
      const rows = await db.select().from(accounts).where(inArray(accounts.id, active));
      for (const row of rows) this.#note(row);
      changed = rows.length > 0;
    } else {
      this.all.clear();
      for await (const rows of openAccounts(db)) for (const row of rows) this.#note(row);
    }
    this.#asOf = { epoch, ledger: cursor };
    return changed;
  }

  #note({ id, supply, debt, ledger }: Pick<Account, "id" | "supply" | "debt" | "ledger">): void {
    if (debt.length === 0) return void this.all.delete(id);
    this.all.set(id, {
      ledger,
      supply: supply.map(({ market, shares, liquidationThreshold }) => ({
        market: this.#shared(market),
        shares,
        liquidationThreshold,
      })),
      debt: debt.map(({ market, shares }) => ({ market: this.#shared(market), shares })),
    });
  }
}

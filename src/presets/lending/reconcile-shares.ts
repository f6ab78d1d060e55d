import { between, max } from "drizzle-orm";
import { isEqual } from "es-toolkit";
import type { AuditRequest, ChainContext, Comparison } from "../../chains/soroban/protocol.ts";
import { type Database, inList } from "../../store/database.ts";
import { upsert, type Write } from "../../store/write.ts";
import { allMarkets, lastAccountId } from "./queries.ts";
import { compared, marketSubject, unchecked } from "./reconcile-markets.ts";
import { ACCOUNTS_PER_SUM, accounts, EVERY_ACCOUNT, shareSums } from "./schema.ts";
import { countShares, ShareSums, sumsPart } from "./share-sums.ts";

/** The running sums, or null if the slice of accounts whose turn it is does not add up to its own row of sums. */
async function runningSums(db: Database, turn: number): Promise<ShareSums | null> {
  const [highest] = await db.select({ part: max(shareSums.part) }).from(shareSums);
  const part = turn % (Math.max(sumsPart(await lastAccountId(db)), highest?.part ?? 0) + 1);
  const first = part * ACCOUNTS_PER_SUM;
  const [rows, own] = await db.batch([
    db
      .select()
      .from(shareSums)
      .where(inList(shareSums.part, [EVERY_ACCOUNT, part])),
    db
      .select()
      .from(accounts)
      .where(between(accounts.id, first, first + ACCOUNTS_PER_SUM - 1)),
  ]);
  const [running, counted] = [new ShareSums(rows), new ShareSums()];
  for (const account of own) if (!account.closed) counted.add(account);
  return isEqual(running.row(part), counted.row(part)) ? running : null;
}

/**
 * The pool's rows are totals, so they match the views even if an event was missed. The accounts' shares then no longer
 * add up to those totals.
 * A cycle goes by the running sums, and reads every account only if something is amiss.
 */
export async function reconcileShares(
  { db, state }: ChainContext,
  { turn, suspects }: AuditRequest,
): Promise<{ comparisons: Comparison[]; writes?: Write[] }> {
  const markets = [...(await allMarkets(db)).values()];
  const compare = (held: ShareSums) =>
    markets.flatMap(({ id, state: pool }) => {
      const supply = marketSubject("supply shares", id);
      const debt = marketSubject("debt shares", id);
      if (!pool) return [supply, debt].map((subject) => unchecked(subject, "the market's state is not known"));
      return [
        compared(supply, `${held.total("supply", id) + BigInt(pool.revenue)}`, pool.supplied, state.cursor),
        compared(debt, `${held.total("debt", id)}`, pool.borrowed, state.cursor),
      ];
    });

  const suspected = Object.keys(suspects).some((kind) => kind.includes(" shares of "));
  const running = turn === undefined || suspected ? null : await runningSums(db, turn);
  const comparisons = running && compare(running);
  if (comparisons?.every(({ outcome }) => outcome !== "mismatch")) return { comparisons };

  const counted = await countShares(db);
  return {
    comparisons: compare(counted),
    writes: [upsert(shareSums, counted.changedRows(await db.select().from(shareSums)))],
  };
}

import { between, max } from "drizzle-orm";
import { isEqual } from "es-toolkit";
import type { AuditOrder, Finding, Visit } from "../../chains/soroban/projection.ts";
import type { Database } from "../../store/database.ts";
import type { Write } from "../../store/write.ts";
import { allMarkets, lastAccountId } from "./queries.ts";
import { compared, unchecked } from "./reconcile-markets.ts";
import { ACCOUNTS_PER_SUM, accounts, shareSums } from "./schema.ts";
import { countShares, partOf, ShareSums, sumsOver } from "./share-sums.ts";

/** The running sums, provided that the accounts whose turn it is add up to their part of them. */
async function runningSums(db: Database, turn: number): Promise<ShareSums | null> {
  const [highest] = await db.select({ part: max(shareSums.part) }).from(shareSums);
  const part = turn % (Math.max(partOf(await lastAccountId(db)), highest?.part ?? 0) + 1);
  const first = part * ACCOUNTS_PER_SUM;
  const [rows, own] = await db.batch([
    sumsOver(db, [first]),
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
 * The pool's rows are totals, so they match the views even across a hole. The accounts' shares do not add up to them.
 * A cycle goes by the running sums, and reads every account only if something is amiss.
 */
export async function reconcileShares(
  { db, state }: Visit,
  { turn, suspects }: AuditOrder,
): Promise<{ findings: Finding[]; writes?: Write[] }> {
  const markets = [...(await allMarkets(db)).values()];
  const compare = (held: ShareSums) =>
    markets.flatMap(({ id, state: pool }) => {
      const [supply, debt] = [`supply shares of ${id}`, `debt shares of ${id}`];
      if (!pool) return [supply, debt].map((subject) => unchecked(subject, "the market's state is not known"));
      return [
        compared(supply, `${held.total("supply", id) + BigInt(pool.revenue)}`, pool.supplied, state.cursor),
        compared(debt, `${held.total("debt", id)}`, pool.borrowed, state.cursor),
      ];
    });

  const suspected = suspects.some((subject) => subject.includes(" shares of "));
  const running = turn === null || suspected ? null : await runningSums(db, turn);
  const findings = running && compare(running);
  if (findings?.every(({ outcome }) => outcome !== "mismatch")) return { findings };

  const counted = await countShares(db);
  return { findings: compare(counted), writes: counted.replacing(await db.select().from(shareSums)) };
}

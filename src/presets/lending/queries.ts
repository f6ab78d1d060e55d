import { and, eq, gt, max } from "drizzle-orm";
import { type Database, inList } from "../../store/database.ts";
import { type Account, accounts, type Market, markets } from "./schema.ts";

const ACCOUNTS_PER_QUERY = 10_000;

export const byId = <Row extends { id: unknown }>(rows: readonly Row[]): Map<Row["id"], Row> =>
  new Map(rows.map((row) => [row.id, row]));

export const allMarkets = async (db: Database): Promise<Map<string, Market>> => byId(await db.select().from(markets));

export const accountsById = async (db: Database, ids: Iterable<number>): Promise<Map<number, Account>> =>
  byId(await db.select().from(accounts).where(inList(accounts.id, ids)));

export async function lastAccountId(db: Database): Promise<number> {
  const [row] = await db.select({ id: max(accounts.id) }).from(accounts);
  return row?.id ?? 0;
}

/** The positions of every open account, in pages. Call it only from a step, or a commit may fall between two pages. */
export async function* openAccounts(
  db: Database,
): AsyncGenerator<Pick<Account, "id" | "supply" | "debt" | "ledger">[]> {
  for (let after: number | undefined = -1; after !== undefined; ) {
    const rows = await db
      .select({ id: accounts.id, supply: accounts.supply, debt: accounts.debt, ledger: accounts.ledger })
      .from(accounts)
      .where(and(eq(accounts.closed, false), gt(accounts.id, after)))
      .orderBy(accounts.id)
      .limit(ACCOUNTS_PER_QUERY);
    yield rows;
    after = rows[ACCOUNTS_PER_QUERY - 1]?.id as number | undefined;
  }
}

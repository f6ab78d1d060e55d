import { isEqual, uniq } from "es-toolkit";
import type { Database } from "../../store/database.ts";
import { openAccounts } from "./queries.ts";
import { ACCOUNTS_PER_SUM, type Account, EVERY_ACCOUNT, type Side, type SumsRow } from "./schema.ts";

export const sumsPart = (account: number): number => Math.floor(account / ACCOUNTS_PER_SUM);

/** Rows of `lending_shares`, while accounts are added to them or taken out. */
export class ShareSums {
  readonly #parts = new Map<number, Map<string, bigint>>();

  constructor(rows: readonly SumsRow[] = []) {
    for (const { part, sums } of rows) {
      this.#parts.set(part, new Map(Object.entries(sums).map(([key, sum]) => [key, BigInt(sum)])));
    }
  }

  add(account: Pick<Account, "id" | Side>, sign = 1n): void {
    const both = [EVERY_ACCOUNT, sumsPart(account.id)].map((part) => this.#part(part));
    for (const side of ["supply", "debt"] as const) {
      for (const { market, shares } of account[side]) {
        const [key, change] = [`${side} ${market}`, sign * BigInt(shares)];
        for (const sums of both) sums.set(key, (sums.get(key) ?? 0n) + change);
      }
    }
  }

  total(side: Side, market: string): bigint {
    return this.#part(EVERY_ACCOUNT).get(`${side} ${market}`) ?? 0n;
  }

  /** As it is stored: in order, and without zeros, so that equal sums are equal text. */
  row(part: number): SumsRow {
    const sums = [...this.#part(part)].filter(([, sum]) => sum !== 0n).sort(([a], [b]) => (a < b ? -1 : 1));
    return { part, sums: Object.fromEntries(sums.map(([key, sum]) => [key, `${sum}`])) };
  }

  /** The rows that differ from those that are stored. */
  changedRows(stored: readonly SumsRow[]): SumsRow[] {
    const before = new Map(stored.map(({ part, sums }) => [part, sums]));
    const rows = uniq([...before.keys(), ...this.#parts.keys()]).map((part) => this.row(part));
    return rows.filter(({ part, sums }) => !isEqual(sums, before.get(part) ?? {}));
  }

  #part(part: number): Map<string, bigint> {
    const sums = this.#parts.get(part) ?? new Map();
    this.#parts.set(part, sums);
    return sums;
  }
}

/** Adds up every open account. */
export async function countShares(db: Database): Promise<ShareSums> {
  const counted = new ShareSums();
  for await (const accounts of openAccounts(db)) for (const account of accounts) counted.add(account);
  return counted;
}

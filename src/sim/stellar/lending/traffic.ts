import { derive, sequence, wander } from "../../random.ts";
import type { Transaction } from "../chain.ts";
import { accountNamed, address, bool, contractNamed, struct, u32, u64 } from "../scval.ts";
import type { TrafficSpec } from "../spec.ts";
import type { Account, Books } from "./books.ts";
import { down, least, type Market, TOKENS, WAD } from "./market.ts";
import { ACTION, borrow, cleanUp, flashLoan, liquidate, list, repay, retune, supply, withdraw } from "./operations.ts";

/** Seeded users, liquidators and governors. */
export class Traffic {
  readonly #books: Books;
  readonly #seed: number;
  readonly #spec: TrafficSpec;
  readonly #random: () => number;

  constructor(books: Books, seed: number, spec: TrafficSpec) {
    this.#books = books;
    this.#seed = seed;
    this.#spec = spec;
    this.#random = sequence(derive(seed, "traffic"));
  }

  ledger(live: boolean): Transaction[] {
    const books = this.#books;
    if (books.markets.length === 0) return [books.transact(() => this.#launch())];
    const { perLedger, perLiveLedger = perLedger } = this.#spec;
    const mean = live ? perLiveLedger : perLedger;
    return this.transactions(Math.floor(2 * mean * this.#random() + this.#random()));
  }

  transactions(count: number): Transaction[] {
    const books = this.#books;
    for (const [token, price] of count > 0 ? books.prices : []) {
      const course = books.ledger / (this.#spec.swingLedgers ?? 40);
      price.drift = 1 + token.swing * wander(derive(this.#seed, token.symbol), course);
    }
    return Array.from({ length: count }, () =>
      this.#random() < 0.02 ? this.#failure() : books.transact(() => this.#act()),
    );
  }

  #below(limit: number): number {
    return Math.floor(this.#random() * limit);
  }

  #pick<Item>(items: Iterable<Item>): Item {
    const all = [...items];
    return all[this.#below(all.length)] as Item;
  }

  /** Owners are people and contracts, and some have several accounts. */
  #user(): string {
    const number = this.#below(this.#spec.accounts);
    return (number % 9 === 0 ? contractNamed : accountNamed)(`user ${number}`);
  }

  #anyAccount(): Account | undefined {
    const books = this.#books;
    // The first account is the treasury, which keeps every market liquid.
    return books.lastAccount > 1 ? books.accounts.get(2 + this.#below(books.lastAccount - 1)) : undefined;
  }

  #tokens({ token }: Market, usdWad: bigint): bigint {
    return (usdWad * 10n ** BigInt(token.decimals)) / this.#books.price(token);
  }

  #launch(): void {
    const books = this.#books;
    books.emit(books.contracts.controller, ["config", "hub"], struct({ hub_id: u32(1) }));
    for (const token of TOKENS) list(books, 1, token);
    for (const token of TOKENS.slice(0, 2)) list(books, 2, token);
    const treasury = books.open(accountNamed("treasury"), 1);
    const usd = BigInt(this.#spec.accounts + 20) * 700n * WAD;
    books.batch(
      treasury,
      books.markets.map((market) => supply(books, treasury, market, this.#tokens(market, usd))),
      [],
    );
  }

  /** Well-formed events of a transaction that was rolled back. */
  #failure(): Transaction {
    const books = this.#books;
    const account = this.#anyAccount();
    return { ...books.transact(() => account && books.nft(account, "burn", account.owner)), failed: true };
  }

  #act(): void {
    const books = this.#books;
    const account = this.#anyAccount();
    const market = this.#pick(books.markets);
    const roll = this.#random();
    if (!account || (books.accounts.size < this.#spec.accounts && roll < 0.7)) this.#open(market);
    else if (this.#random() < 0.25 && this.#hunt()) return;
    else if (roll > 0.995) retune(books, market, 2 + this.#below(6));
    else if (roll > 0.98) flashLoan(books, market, this.#user());
    else this.#manage(account, market);
  }

  #deposit(account: Account, market: Market) {
    const usd = BigInt(3 + Math.floor(12_000 * this.#random() * this.#random() * this.#random())) * WAD;
    return supply(this.#books, account, market, this.#tokens(market, usd));
  }

  /** As much as brings the account near its limit, if the market has the cash. */
  #loan(account: Account, market: Market, action?: number) {
    const { weighted, debt } = this.#books.worth(account);
    const room = (weighted * BigInt(55 + this.#below(44))) / 100n - debt;
    const amount = least(this.#tokens(market, room), market.state.cash / 10n);
    const fits = account.debt.size < 5 || account.debt.has(market);
    return amount > 0n && fits ? [borrow(this.#books, account, market, amount, action)] : [];
  }

  #open(market: Market): void {
    const books = this.#books;
    const leveraged = this.#random() < 0.2;
    const account = books.open(this.#user(), 1 + this.#below(2), leveraged ? 1 : 0);
    const deposit = this.#deposit(account, market);
    books.batch(
      account,
      [deposit],
      this.#loan(account, this.#pick(books.markets), leveraged ? ACTION.Multiply : undefined),
    );
  }

  #manage(account: Account, market: Market): void {
    const books = this.#books;
    const roll = this.#random();
    const [owed, owedShares = 0n] = this.#pick(account.debt) ?? [];
    const [held, position] = this.#pick(account.supply) ?? [];

    if (roll < 0.2 && (account.supply.size < 5 || account.supply.has(market))) {
      books.batch(account, [this.#deposit(account, market)], []);
    } else if (roll < 0.45) {
      const loan = this.#loan(account, market);
      if (loan.length > 0) books.batch(account, [], loan);
    } else if (roll < 0.5) {
      const from = account.owner;
      account.owner = this.#user();
      books.nft(account, "transfer", from, account.owner);
    } else if (roll < 0.52) {
      const grant = { delegate: address(this.#user()), granted: bool(true), owner: address(account.owner) };
      books.emit(
        books.contracts.controller,
        ["account", "delegate"],
        struct({ account_id: u64(account.id), ...grant }),
      );
    } else if (roll < 0.55 && held && position) {
      position.threshold -= 100;
      books.batch(account, [books.supplyLeg(account, ACTION.ParamUpd, held, 0n, 0n)], []);
    } else if (roll < 0.62 && owed) {
      const repaid = repay(books, account, owed, owedShares, ACTION.SwDebtR);
      books.batch(account, [], [repaid, ...this.#loan(account, market, ACTION.SwDebtR)]);
    } else if (owed) {
      books.batch(account, [], [repay(books, account, owed, roll < 0.85 ? owedShares : owedShares / 2n + 1n)]);
    } else if (held && position && this.#hasCashFor(held, position.shares)) {
      const leg = withdraw(books, account, held, position.shares);
      books.burnIfEmpty(account);
      books.batch(account, [leg], []);
    }
  }

  #hasCashFor(market: Market, shares: bigint): boolean {
    return market.tokens(shares, market.at(this.#books.timeMs).supplyIndex, down) <= market.state.cash;
  }

  /** A liquidator's contract looks at a few accounts, and takes on all that are unsafe in one transaction. */
  #hunt(): boolean {
    const books = this.#books;
    const liquidator = accountNamed(`liquidator ${this.#below(3)}`);
    const before = books.liquidations.length + books.writtenOff.length;
    for (let looks = 0; looks < 6; looks++) {
      const account = this.#anyAccount();
      if (!account || !books.isPriced(account) || books.worth(account).health >= WAD) continue;
      const { collateral, debt } = books.worth(account);
      if (debt > collateral && this.#random() < 0.5) {
        cleanUp(books, account);
        continue;
      }
      const payable = [...account.supply].every(([market, { shares }]) => this.#hasCashFor(market, shares));
      const other = this.#anyAccount();
      const kept = other && other !== account && other.supply.size + account.supply.size <= 5 ? other : "new";
      const credit = this.#pick(["new", kept, payable ? null : "new"] as const);
      const percent = this.#pick([20n, 50n, 50n, 90n, 100n]);
      liquidate(books, account, { liquidator, percent, bonusBps: BigInt(500 + this.#below(1200)), credit });
    }
    return books.liquidations.length + books.writtenOff.length > before;
  }
}

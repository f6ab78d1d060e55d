import { mapValues } from "es-toolkit";
import type { Emitted, Transaction } from "../chain.ts";
import { address, i128, type Json, struct, symbol, u32, u64, vec } from "../scval.ts";
import type { StellarSpec } from "../spec.ts";
import { down, type Market, RAY, type Rounding, TOKENS, type Token, up, WAD } from "./market.ts";

export interface Account {
  id: number;
  owner: string;
  spoke: number;
  mode: number;
  supply: Map<Market, { shares: bigint; threshold: number }>;
  debt: Map<Market, bigint>;
}

export interface Liquidation {
  account: number;
  receiver: number | null;
  seized: { market: string; gross: bigint; net: bigint; feeShares: bigint }[];
}

export const RISK = { liquidation_bonus: 900, loan_to_value: 6500, liquidation_fees: 1000 };

export const NO_DEBT = 2n ** 127n - 1n;

/** What the three contracts hold, and the events by which they tell of it. */
export class Books {
  readonly contracts: StellarSpec["contracts"];
  readonly markets: Market[] = [];
  readonly accounts = new Map<number, Account>();
  readonly liquidations: Liquidation[] = [];
  readonly writtenOff: number[] = [];
  readonly prices = new Map(TOKENS.map((token) => [token, { drift: 1, shock: 1, stale: false }]));
  lastAccount = 0;
  ledger = 0;
  timeMs = 0n;
  #events: Emitted[] = [];

  constructor(contracts: StellarSpec["contracts"]) {
    this.contracts = contracts;
  }

  owns(contract: string): boolean {
    return Object.values(this.contracts).includes(contract);
  }

  begin(ledger: number, time: number): void {
    this.ledger = ledger;
    this.timeMs = BigInt(time) * 1000n;
  }

  transact(work: () => void): Transaction {
    this.#events = [];
    work();
    return { events: this.#events };
  }

  emit(contract: string, topics: (string | Json)[], data: Json): void {
    const names = topics.map((topic) => (typeof topic === "string" ? symbol(topic) : topic));
    this.#events.push({ contract, topics: names, data });
  }

  /** Accrues the market, changes it, and has the pool publish the result. */
  change<Result>(market: Market, work: (state: Market["state"]) => Result): Result {
    market.state = market.at(this.timeMs);
    const result = work(market.state);
    this.emit(this.contracts.pool, ["market", "batch_state_update"], vec(market.row));
    return result;
  }

  open(owner: string, spoke: number, mode = 0): Account {
    const account = { id: ++this.lastAccount, owner, spoke, mode, supply: new Map(), debt: new Map() };
    this.accounts.set(account.id, account);
    this.nft(account, "mint", owner);
    return account;
  }

  burnIfEmpty(account: Account): void {
    if (account.supply.size + account.debt.size > 0) return;
    this.accounts.delete(account.id);
    this.nft(account, "burn", account.owner);
  }

  nft({ id }: Account, name: string, ...parties: string[]): void {
    this.emit(this.contracts.nft, [name, ...parties.map(address)], struct({ token_id: u32(id) }));
  }

  /** Moves an account's supply shares, and gives the leg that says so. */
  supplyLeg(account: Account, action: number, market: Market, moved: bigint, amount: bigint): Json {
    const position = account.supply.get(market) ?? { shares: 0n, threshold: market.token.threshold };
    position.shares += moved;
    if (position.shares === 0n) account.supply.delete(market);
    else account.supply.set(market, position);
    const figures = [position.shares, market.at(this.timeMs).supplyIndex, amount].map(i128);
    const risk = [position.threshold, ...Object.values(RISK)].map(u32);
    return vec(u32(action), market.key.hub_id, market.key.asset, ...figures, ...risk);
  }

  debtLeg(account: Account, action: number, market: Market, moved: bigint, amount: bigint): Json {
    const shares = (account.debt.get(market) ?? 0n) + moved;
    if (shares === 0n) account.debt.delete(market);
    else account.debt.set(market, shares);
    return vec(
      u32(action),
      market.key.hub_id,
      market.key.asset,
      ...[shares, market.state.borrowIndex, amount].map(i128),
    );
  }

  batch({ id, owner, spoke, mode }: Account, deposits: Json[], borrows: Json[]): void {
    const data = vec(u64(id), vec(address(owner), u32(spoke), u32(mode)), vec(...deposits), vec(...borrows));
    this.emit(this.contracts.controller, ["position", "batch_update"], data);
  }

  price(token: Token): bigint {
    const { drift = 1, shock = 1 } = this.prices.get(token) ?? {};
    return BigInt(Math.round(token.usd * drift * shock * 1e9)) * 10n ** 9n;
  }

  shock(name: string, factor: number | undefined): Transaction[] {
    for (const [token, price] of this.prices) {
      if (token.symbol === name) Object.assign(price, { shock: factor ?? price.shock, stale: factor === undefined });
    }
    return [];
  }

  isPriced({ supply, debt }: Account): boolean {
    return [...supply.keys(), ...debt.keys()].every(({ token }) => !this.prices.get(token)?.stale);
  }

  /** In USD, to 18 places. */
  worth({ supply, debt }: Account) {
    const usd = (market: Market, shares: bigint, index: bigint, round: Rounding) =>
      round(round(round(shares * index, RAY), 10n ** 9n) * this.price(market.token), WAD);
    const worth = { collateral: 0n, weighted: 0n, debt: 0n };
    for (const [market, { shares, threshold }] of supply) {
      const value = usd(market, shares, market.at(this.timeMs).supplyIndex, down);
      worth.collateral += value;
      worth.weighted += (value * BigInt(threshold)) / 10_000n;
    }
    for (const [market, shares] of debt) worth.debt += usd(market, shares, market.at(this.timeMs).borrowIndex, up);
    return { ...worth, health: worth.debt === 0n ? NO_DEBT : (worth.weighted * WAD) / worth.debt };
  }

  /** What an indexer should come to. */
  report() {
    const accounts = [...this.accounts.values()].map((account) => ({
      id: account.id,
      owner: account.owner,
      spoke: account.spoke,
      mode: account.mode,
      supply: Object.fromEntries([...account.supply].map(([{ id }, held]) => [id, [`${held.shares}`, held.threshold]])),
      debt: Object.fromEntries([...account.debt].map(([{ id }, shares]) => [id, `${shares}`])),
      health: account.debt.size > 0 && this.isPriced(account) ? `${this.worth(account).health}` : null,
    }));
    return {
      ledger: this.ledger,
      markets: Object.fromEntries(this.markets.map(({ id, state }) => [id, mapValues(state, String)])),
      accounts,
      liquidations: this.liquidations.map((one) => ({
        ...one,
        seized: one.seized.map((part) => mapValues(part, String)),
      })),
      writtenOff: this.writtenOff,
    };
  }
}

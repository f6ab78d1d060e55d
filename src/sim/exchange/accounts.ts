import { formatUnits } from "viem/utils";

// The simulated engine's own bookkeeping. It shares no arithmetic with the indexer, so each checks the other.

export const asQuantity = (units: bigint): string => formatUnits(units, 8);
export const asMoney = (units: bigint): string => formatUnits(units, 16);

export class Position {
  readonly account: string;
  readonly market: string;
  size = 0n;
  /** Negative when short. */
  basis = 0n;
  /** All that was received for sales, less all that was paid. */
  cash = 0n;
  fees = 0n;
  funding = 0n;

  constructor(account: string, market: string) {
    this.account = account;
    this.market = market;
  }

  get realized(): bigint {
    return this.cash + this.basis;
  }

  trade(bought: bigint, price: bigint): void {
    const after = this.size + bought;
    if (this.size * bought >= 0n) this.basis += bought * price;
    else if (this.size * after <= 0n) this.basis = after * price;
    else this.basis += (this.basis * bought) / this.size;
    this.size = after;
    this.cash -= bought * price;
  }

  describe() {
    const { account, market, size, basis } = this;
    return {
      account,
      market,
      status: size === 0n ? "flat" : "open",
      size: asQuantity(size),
      cost: asMoney(size < 0n ? -basis : basis),
      entryPrice: size === 0n ? null : asQuantity(basis / size),
      realizedPnl: asMoney(this.realized),
      fees: asMoney(this.fees),
      funding: asMoney(this.funding),
    };
  }
}

export class Accounts {
  readonly #positions = new Map<string, Position>();

  get all(): Position[] {
    return [...this.#positions.values()];
  }

  sizeOf(account: string, market: string): bigint {
    return this.#positions.get(`${account} ${market}`)?.size ?? 0n;
  }

  of(account: string, market: string): Position {
    const position = this.#positions.get(`${account} ${market}`) ?? new Position(account, market);
    this.#positions.set(`${account} ${market}`, position);
    return position;
  }
}

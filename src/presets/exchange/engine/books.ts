import { entryPrice, type Holding, money, quantity } from "./position.ts";
import type { Fill, Order, Position, Trigger } from "./schema.ts";

/** The record being applied. */
export interface Stamp {
  updatedSeq: number;
  updatedAt: string;
}

/** A position with its amounts as integers. */
interface WorkingPosition extends Holding, Pick<Position, "number" | "account" | "market">, Stamp {
  realizedPnl: bigint;
  fees: bigint;
  funding: bigint;
}

export const positionKey = (account: unknown, market: unknown): string => JSON.stringify([account, market]);

/** The rows that some records read and write. Whatever they name and is not here does not exist. */
export class Books {
  readonly orders = new Map<string, Order>();
  readonly triggers = new Map<string, Trigger>();
  readonly positions = new Map<string, WorkingPosition>();
  readonly fillIds = new Set<string>();
  fills: Fill[] = [];

  /** Opens a flat one, under this number, if there is none. */
  position(account: string, market: string, number: number, stamp: Stamp): WorkingPosition {
    const key = positionKey(account, market);
    const known = this.positions.get(key);
    if (known) return Object.assign(known, stamp);
    const flat = { number, account, market, size: 0n, cost: 0n, realizedPnl: 0n, fees: 0n, funding: 0n, ...stamp };
    this.positions.set(key, flat);
    return flat;
  }

  loadPosition(row: Position): void {
    this.positions.set(positionKey(row.account, row.market), {
      ...row,
      size: quantity.parse(row.size),
      cost: money.parse(row.cost),
      realizedPnl: money.parse(row.realizedPnl),
      fees: money.parse(row.fees),
      funding: money.parse(row.funding),
    });
  }

  positionRows(): Position[] {
    return Array.from(this.positions.values(), (position) => {
      const entry = entryPrice(position);
      return {
        ...position,
        status: entry === null ? "flat" : "open",
        size: quantity.format(position.size),
        cost: money.format(position.cost),
        entryPrice: entry === null ? null : quantity.format(entry),
        realizedPnl: money.format(position.realizedPnl),
        fees: money.format(position.fees),
        funding: money.format(position.funding),
      };
    });
  }
}

export const isLive = ({ status }: Order): boolean => status === "open" || status === "partially_filled";

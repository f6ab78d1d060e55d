import { formatUnits } from "viem/utils";

// Prices and sizes count in 10^-8 and money in 10^-16, so a price times a size is money, with nothing to round.

function scaled(decimals: number) {
  return {
    /** The text has been checked, and has no digit to round. viem would check it again, which is slow. */
    parse(text: string) {
      const [whole, fraction = ""] = text.split(".");
      return BigInt(whole + fraction.padEnd(decimals, "0"));
    },
    format: (units: bigint) => formatUnits(units, decimals),
  };
}

export const quantity = scaled(8);
export const money = scaled(16);

export interface Holding {
  /** Negative when short. */
  size: bigint;
  /** What the open size was entered for. Never negative. */
  cost: bigint;
}

const abs = (value: bigint) => (value < 0n ? -value : value);

/** Average-cost accounting. The cost, not the entry price, is carried, so that rounding never makes or loses money. */
export function trade({ size, cost }: Holding, bought: bigint, price: bigint): Holding & { realized: bigint } {
  const reduces = size * bought < 0n;
  const closed = reduces ? abs(abs(bought) < abs(size) ? bought : size) : 0n;
  const released = reduces ? (cost * closed) / abs(size) : 0n;
  const gain = closed * price - released;
  return {
    size: size + bought,
    cost: cost - released + (abs(bought) - closed) * price,
    realized: size < 0n ? -gain : gain,
  };
}

export const entryPrice = ({ size, cost }: Holding): bigint | null => (size === 0n ? null : cost / abs(size));

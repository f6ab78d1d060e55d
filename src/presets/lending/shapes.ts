import { address, amount, bool, type Shape, ShapeError, struct, tuple, u32, u64 } from "../../chains/soroban/shape.ts";

// The structures that events and views have in common. Amounts stay digits until arithmetic needs them.

export interface MarketKey {
  hubId: number;
  asset: string;
}

export const marketId = ({ hubId, asset }: MarketKey): string => `${hubId}:${asset}`;

export function marketKey(id: string): MarketKey {
  const [hub, asset = ""] = id.split(":");
  return { hubId: Number(hub), asset };
}

export const keyFields = { hubId: u32, asset: address };

export const curveFields = {
  baseBorrowRate: amount,
  slope1: amount,
  slope2: amount,
  slope3: amount,
  midUtilization: amount,
  optimalUtilization: amount,
  maxUtilization: amount,
  maxBorrowRate: amount,
  reserveFactor: u32,
};

const decimals: Shape<number> = (value) => {
  if (u32(value) > 27) throw new ShapeError("is more decimals than shares have");
  return u32(value);
};

export const params = struct({ ...curveFields, assetDecimals: decimals, flashloanFee: u32, isFlashloanable: bool });

export type Params = ReturnType<typeof params>;

const index: Shape<string> = (value) => {
  if (amount(value) === "0") throw new ShapeError("is an index of zero");
  return amount(value);
};

/** In the order of a state row. The time is in ms, `cash` in tokens and the last three in shares. */
export const stateFields = {
  lastTimestamp: u64,
  supplyIndex: index,
  borrowIndex: index,
  cash: amount,
  supplied: amount,
  borrowed: amount,
  revenue: amount,
};

export const state = struct(stateFields);

export type MarketState = ReturnType<typeof state>;

/** In the order of a deposit leg, all in basis points. */
export const riskFields = { liquidationThreshold: u32, liquidationBonus: u32, loanToValue: u32, liquidationFees: u32 };

export const listing = struct({
  ...riskFields,
  supplyCap: amount,
  borrowCap: amount,
  isCollateralizable: bool,
  isBorrowable: bool,
  paused: bool,
  frozen: bool,
  noSeize: bool,
});

/** A market's settings within one spoke. */
export type Listing = ReturnType<typeof listing>;

const legFields = { action: u32, ...keyFields, scaledAmount: amount, index: amount, amount };

export const depositLeg = tuple({ ...legFields, ...riskFields });
export const borrowLeg = tuple(legFields);

export type Leg = ReturnType<typeof borrowLeg>;

export interface Position {
  market: string;
  shares: string;
}

/** A supply position keeps the risk figures of its last leg, whatever the spoke's have become since. */
export type SupplyPosition = Position & Record<keyof typeof riskFields, number>;

export interface Contracts {
  controller: string;
  pool: string;
  nft: string;
}

import {
  address,
  amount,
  bool,
  list,
  pairs,
  type Shape,
  ShapeError,
  struct,
  text,
  tuple,
  u32,
  u64,
} from "../../chains/soroban/shape.ts";
import type { Value } from "../../chains/soroban/value.ts";
import type { View } from "../../chains/soroban/views.ts";
import { type Contracts, keyFields, marketId, marketKey, params, riskFields, state } from "./shapes.ts";

/** The pool's views of a market's totals, by the name that we give each. They do not accrue. */
export const TOTALS = {
  supplied: "get_supplied_amount",
  borrowed: "get_borrowed_amount",
  cash: "get_reserves",
  revenue: "get_revenue",
} as const;

/** The controller's error for an account that does not exist. */
export const NO_SUCH_ACCOUNT = 13;

/** Soroban refuses a struct whose keys are not in sorted order. */
function hubAsset(market: string): Value {
  const { hubId, asset } = marketKey(market);
  const field = (symbol: string, val: Value) => ({ key: { symbol }, val });
  return { map: [field("asset", { address: asset }), field("hub_id", { u32: hubId })] };
}

/** A market's accrued indexes, and its token's price. */
const detail = struct({
  asset: address,
  supplyIndex: amount,
  borrowIndex: amount,
  priceWad: amount,
  priceTimestamp: u64,
  valid: bool,
  stale: bool,
  deviation: bool,
});

export type Detail = ReturnType<typeof detail>;

/** The rows name no hub, so only their order and their tokens say which market each is of. */
const marketDetails =
  (markets: readonly string[]): Shape<Detail[]> =>
  (value) => {
    const rows = list(detail)(value);
    const [asked, answered] = [markets.map(marketKey), rows].map((all) => all.map(({ asset }) => asset).join());
    if (answered !== asked) throw new ShapeError("is not of the markets that were asked about");
    return rows;
  };

function positions<Extra>(shape: Shape<Extra & { scaledAmount: string }>) {
  const byMarket = pairs(struct(keyFields), shape);
  return (value: Value | undefined) =>
    byMarket(value).map(([key, { scaledAmount, ...risk }]) => ({
      market: marketId(key),
      shares: scaledAmount,
      ...risk,
    }));
}

const holdings = tuple({
  supply: positions(struct({ scaledAmount: amount, ...riskFields })),
  debt: positions(struct({ scaledAmount: amount })),
});

const view = <Output>(contract: string, name: string, args: Value[], returns: Shape<Output>): View<Output> => ({
  contract,
  name,
  args,
  returns,
});

export function lendingViews({ controller, pool, nft }: Contracts) {
  const ofAccount =
    <Output>(name: string, returns: Shape<Output>) =>
    (id: number) =>
      view(controller, name, [{ u64: String(id) }], returns);
  return {
    total: (name: keyof typeof TOTALS, market: string) => view(pool, TOTALS[name], [hubAsset(market)], amount),
    stored: (market: string) => view(pool, "get_sync_data", [hubAsset(market)], struct({ params, state })),
    details: (markets: readonly string[]) =>
      view(controller, "get_market_indexes_detailed", [{ vec: markets.map(hubAsset) }], marketDetails(markets)),
    holdings: ofAccount("get_account_positions", holdings),
    attributes: ofAccount("get_account_attributes", struct({ spokeId: u32, mode: u32 })),
    isLiquidatable: ofAccount("is_liquidatable", bool),
    owner: (id: number) => view(nft, "owner_of", [{ u32: id }], address),
    symbol: (asset: string) => ({ ...view(asset, "symbol", [], text), optional: true }),
  };
}

export type Views = ReturnType<typeof lendingViews>;

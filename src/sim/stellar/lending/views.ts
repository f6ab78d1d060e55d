import { address, bool, i128, type Json, map, struct, u32, u64, vec } from "../scval.ts";
import type { EndpointOptions } from "../spec.ts";
import { type Account, type Books, NO_DEBT, RISK } from "./books.ts";
import { down, type Market, nearest, TOKENS, WAD } from "./market.ts";

export interface Invocation {
  contract_address: string;
  function_name: string;
  args: Argument[];
}

interface Argument {
  u32?: number;
  u64?: string;
  address?: string;
  vec?: Argument[];
  map?: { key: { symbol?: string }; val: Argument }[];
}

/** The message is what the host puts inside `Error(…)`. */
export class ViewFailure extends Error {}

function fail(reason: string): never {
  throw new ViewFailure(reason);
}

/** The host refuses a struct whose keys are not symbols in order, or whose fields have another type. */
function findMarket(books: Books, { map: [asset, hub] = [] }: Argument = {}): Market {
  if (asset?.key.symbol !== "asset" || hub?.key.symbol !== "hub_id") fail("Object, InvalidInput");
  return books.markets.find(({ id }) => id === `${hub.val.u32}:${asset.val.address}`) ?? fail("Contract, #1");
}

function poolView(name: string, market: Market): Json | undefined {
  const { timeMs, supplyIndex, borrowIndex, cash, supplied, borrowed, revenue } = market.state;
  if (name === "get_supplied_amount") return i128(market.tokens(supplied, supplyIndex, nearest));
  if (name === "get_borrowed_amount") return i128(market.tokens(borrowed, borrowIndex, nearest));
  if (name === "get_reserves") return i128(cash);
  if (name === "get_revenue") return i128(market.tokens(revenue, supplyIndex, down));
  if (name !== "get_sync_data") return undefined;
  const state = struct({
    last_timestamp: u64(timeMs),
    supply_index: i128(supplyIndex),
    borrow_index: i128(borrowIndex),
    cash: i128(cash),
    supplied: i128(supplied),
    borrowed: i128(borrowed),
    revenue: i128(revenue),
  });
  return struct({ params: market.params, state });
}

function marketDetails(books: Books, market: Market, aheadSeconds: number): Json {
  const { supplyIndex, borrowIndex } = market.at(books.timeMs + BigInt(aheadSeconds * 1000));
  const price = i128(books.price(market.token));
  const stale = books.prices.get(market.token)?.stale ?? false;
  return struct({
    asset: market.key.asset,
    supply_index: i128(supplyIndex),
    borrow_index: i128(borrowIndex),
    price_wad: price,
    anchor_price_wad: price,
    primary_price_wad: price,
    stale: bool(stale),
    deviation: bool(false),
    valid: bool(!stale),
    // Feeds publish once a minute.
    price_timestamp: u64((books.timeMs / 60_000n) * 60n - (stale ? 7_200n : 0n)),
  });
}

function storedPositions(account: Account | undefined): Json {
  const risk = Object.fromEntries(Object.entries(RISK).map(([name, bps]) => [name, u32(bps)]));
  const supply = [...(account?.supply ?? [])].map(([market, { shares, threshold }]): [Json, Json] => [
    struct(market.key),
    struct({ ...risk, liquidation_threshold: u32(threshold), scaled_amount: i128(shares) }),
  ]);
  const debt = [...(account?.debt ?? [])].map(([market, shares]): [Json, Json] => [
    struct(market.key),
    struct({ scaled_amount: i128(shares) }),
  ]);
  return vec(map(supply), map(debt));
}

function accountView(books: Books, name: string, account: Account | undefined): Json | undefined {
  const health = () => {
    if (!account?.debt.size) return NO_DEBT;
    return books.isPriced(account) ? books.worth(account).health : fail("Contract, #206");
  };
  if (name === "is_liquidatable") return bool(health() < WAD);
  if (name === "get_health_factor") return i128(health());
  if (name === "account_exists") return bool(account !== undefined);
  if (name === "get_account_positions") return storedPositions(account);
  if (name !== "get_account_attributes") return undefined;
  return account ? struct({ mode: u32(account.mode), spoke_id: u32(account.spoke) }) : fail("Contract, #13");
}

function answer(books: Books, call: Invocation, options: EndpointOptions): Json | undefined {
  const {
    contract_address: contract,
    function_name: name,
    args: [argument],
  } = call;
  const { controller, pool, nft } = books.contracts;
  const token = TOKENS.find(({ asset }) => asset === contract);
  if (token && name === "symbol") return { string: token.symbol };
  if (contract === pool) return poolView(name, findMarket(books, argument));
  if (contract === nft && name === "owner_of") {
    return address(books.accounts.get(argument?.u32 ?? fail("Value, InvalidInput"))?.owner ?? fail("Contract, #200"));
  }
  if (contract !== controller) return undefined;
  if (name === "get_market_indexes_detailed") {
    const keys = argument?.vec ?? [];
    if (keys.length > (options.marketsPerView ?? 256)) fail("Budget, ExceededLimit");
    return vec(...keys.map((key) => marketDetails(books, findMarket(books, key), options.viewClockAhead ?? 0)));
  }
  return accountView(books, name, books.accounts.get(Number(argument?.u64 ?? fail("Value, InvalidInput"))));
}

export function callView(books: Books, call: Invocation, options: EndpointOptions): Json {
  if (options.brokenViews?.includes(call.function_name)) fail("Budget, ExceededLimit");
  return answer(books, call, options) ?? fail("WasmVm, MissingValue");
}

import { address, bool, i128, type Json, struct, u32, u64, vec } from "../scval.ts";
import { type Account, type Books, type Liquidation, RISK } from "./books.ts";
import { down, least, Market, RAY, type Token, times, up, WAD } from "./market.ts";

// What users and governance do to the protocol. Each publishes its events in the order that the contracts do.

export const ACTION = {
  Supply: 0,
  Borrow: 1,
  Withdraw: 2,
  Repay: 3,
  LiqRepay: 4,
  LiqSeize: 5,
  Multiply: 6,
  ParamUpd: 7,
  SwDebtR: 8,
  LiqCredit: 15,
};

function publishParams(books: Books, market: Market): void {
  books.emit(
    books.contracts.pool,
    ["market", "batch_params_update"],
    vec(struct({ ...market.key, params: market.params })),
  );
}

export function list(books: Books, hub: number, token: Token): void {
  const { controller, pool } = books.contracts;
  const market = new Market(hub, token, books.timeMs);
  books.markets.push(market);
  publishParams(books, market);
  const created = { base_asset: market.key.asset, hub_id: u32(hub), market_address: address(pool) };
  books.emit(controller, ["market", "create"], struct({ ...created, ...market.curveFields }));
  const config = struct({
    ...Object.fromEntries(Object.entries(RISK).map(([name, bps]) => [name, u32(bps)])),
    liquidation_threshold: u32(token.threshold),
    borrow_cap: i128(10n ** 30n),
    supply_cap: i128(10n ** 30n),
    frozen: bool(false),
    paused: bool(false),
    no_seize: bool(false),
    is_borrowable: bool(true),
    is_collateralizable: bool(true),
  });
  for (const spoke of [1, 2]) {
    books.emit(controller, ["config", "spoke_asset"], struct({ ...market.key, spoke_id: u32(spoke), config }));
  }
}

export function retune(books: Books, market: Market, slopePercent: number): void {
  books.change(market, () => {});
  market.curve = { ...market.curve, slope1: (RAY * BigInt(slopePercent)) / 100n };
  publishParams(books, market);
  books.emit(books.contracts.controller, ["market", "params_update"], struct({ ...market.key, ...market.curveFields }));
}

/** The token's own event, which is none of the protocol's but takes up an event index. */
function pay(books: Books, market: Market, from: string, to: string, amount: bigint): void {
  books.emit(market.token.asset, ["transfer", address(from), address(to)], i128(amount));
}

export function supply(books: Books, account: Account, market: Market, amount: bigint): Json {
  pay(books, market, account.owner, books.contracts.pool, amount);
  return books.change(market, (state) => {
    const shares = market.shares(amount, state.supplyIndex, down);
    state.cash += amount;
    state.supplied += shares;
    return books.supplyLeg(account, ACTION.Supply, market, shares, amount);
  });
}

export function withdraw(books: Books, account: Account, market: Market, shares: bigint): Json {
  return books.change(market, (state) => {
    const amount = market.tokens(shares, state.supplyIndex, down);
    state.cash -= amount;
    state.supplied -= shares;
    return books.supplyLeg(account, ACTION.Withdraw, market, -shares, amount);
  });
}

export function borrow(books: Books, account: Account, market: Market, amount: bigint, action = ACTION.Borrow): Json {
  return books.change(market, (state) => {
    const shares = market.shares(amount, state.borrowIndex, up);
    state.cash -= amount;
    state.borrowed += shares;
    return books.debtLeg(account, action, market, shares, amount);
  });
}

export function repay(books: Books, account: Account, market: Market, shares: bigint, action = ACTION.Repay): Json {
  return books.change(market, (state) => {
    const amount = market.tokens(shares, state.borrowIndex, up);
    state.cash += amount;
    state.borrowed -= shares;
    return books.debtLeg(account, action, market, -shares, amount);
  });
}

export function flashLoan(books: Books, market: Market, caller: string): void {
  const amount = market.state.cash / 2n;
  const fee = (amount * 9n) / 1_000_000n;
  books.change(market, (state) => {
    const shares = market.shares(fee, state.supplyIndex, down);
    state.cash += fee;
    state.supplied += shares;
    state.revenue += shares;
  });
  const loan = {
    ...market.key,
    amount: i128(amount),
    fee: i128(fee),
    caller: address(caller),
    receiver: address(caller),
  };
  books.emit(books.contracts.controller, ["position", "flash_loan"], struct(loan));
}

/** Leftover collateral becomes revenue, and the suppliers of each debt's market bear the loss. No batch follows. */
export function cleanUp(books: Books, account: Account): void {
  const { collateral, debt } = books.worth(account);
  for (const [market, { shares }] of account.supply) {
    books.change(market, (state) => {
      state.revenue += shares;
    });
  }
  for (const [market, shares] of account.debt) {
    books.change(market, (state) => {
      const held = times(state.supplied, state.supplyIndex);
      state.supplyIndex = (state.supplyIndex * (held - least(times(shares, state.borrowIndex), held / 2n))) / held;
      state.borrowed -= shares;
    });
  }
  const totals = { total_borrow_usd_wad: i128(debt), total_collateral_usd_wad: i128(collateral) };
  books.emit(books.contracts.controller, ["debt", "bad_debt"], struct({ account_id: u64(account.id), ...totals }));
  account.supply.clear();
  account.debt.clear();
  books.writtenOff.push(account.id);
  books.burnIfEmpty(account);
}

export interface Bid {
  liquidator: string;
  /** The share of each debt that is repaid. */
  percent: bigint;
  bonusBps: bigint;
  /** Who is credited with the collateral: an account, a new one, or in Transfer mode nobody. */
  credit: Account | "new" | null;
}

export function liquidate(books: Books, account: Account, { liquidator, percent, bonusBps, credit }: Bid): void {
  const receiver = credit === "new" ? books.open(liquidator, account.spoke) : credit;
  const before = books.worth(account);
  const repaid = (before.debt * percent) / 100n;
  const borrows = [...account.debt].map(([market, shares]) =>
    repay(books, account, market, up(shares * percent, 100n), ACTION.LiqRepay),
  );

  const taken = least((repaid * (10_000n + bonusBps)) / 10_000n, before.collateral);
  const record: Liquidation = { account: account.id, receiver: receiver?.id ?? null, seized: [] };
  const [seizures, credits]: [Json[], Json[]] = [[], []];
  for (const [market, position] of [...account.supply]) {
    const shares = (position.shares * taken) / (before.collateral || 1n);
    const feeShares = up(((shares * bonusBps) / (10_000n + bonusBps)) * BigInt(RISK.liquidation_fees), 10_000n);
    books.change(market, (state) => {
      const gross = market.tokens(shares, state.supplyIndex, down);
      const net = market.tokens(shares - feeShares, state.supplyIndex, down);
      state.revenue += feeShares;
      seizures.push(books.supplyLeg(account, ACTION.LiqSeize, market, -shares, gross));
      record.seized.push({ market: market.id, gross, net, feeShares });
      if (!receiver) {
        state.supplied -= shares - feeShares;
        state.cash -= net;
        pay(books, market, books.contracts.pool, liquidator, net);
      } else if (shares > feeShares) {
        credits.push(books.supplyLeg(receiver, ACTION.LiqCredit, market, shares - feeShares, net));
      }
    });
  }

  const terms = { bonus_bps: i128(bonusBps), liquidator: address(liquidator), repaid_usd_wad: i128(repaid) };
  books.emit(
    books.contracts.controller,
    ["position", "liquidation"],
    struct({ account_id: u64(account.id), ...terms }),
  );
  books.batch(account, seizures, borrows);
  if (receiver) books.batch(receiver, credits, []);
  books.liquidations.push(record);

  const after = books.worth(account);
  if (after.debt > after.collateral && after.collateral <= 5n * WAD) cleanUp(books, account);
  else books.burnIfEmpty(account);
}

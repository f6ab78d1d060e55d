import { address, bool, contractNamed, i128, struct, symbol, u32, u64, vec } from "../../../src/sim/stellar/scval.ts";
import { CONTRACTS } from "../support/stellar.ts";

// Events written out field by field, for cases that the simulated users would only come upon by chance.

export const [XLM, USDC, ALICE, BOB] = ["XLM", "USDC", "Alice", "Bob"].map(contractNamed);

/** Shares, an index or a rate. */
export const ray = (number) => BigInt(Math.round(number * 1e6)) * 10n ** 21n;

export const tokens = (number) => BigInt(number * 1e7);

export function event(contract, topics, data) {
  return {
    contract: CONTRACTS[contract],
    topics: topics.map((one) => (typeof one === "string" ? symbol(one) : one)),
    data,
  };
}

/** It bears no interest, so that figures stand still. */
export function listed(asset) {
  const rates = { base_borrow_rate: 0, slope1: 0, slope2: 0, slope3: 0, max_borrow_rate: 1 };
  const curve = Object.entries({ ...rates, mid_utilization: 0.5, optimal_utilization: 0.8, max_utilization: 0.95 });
  const params = struct({
    ...Object.fromEntries(curve.map(([name, value]) => [name, i128(ray(value))])),
    asset_decimals: u32(7),
    asset_id: address(asset),
    reserve_factor: u32(1000),
    flashloan_fee: u32(9),
    is_flashloanable: bool(true),
  });
  return event(
    "pool",
    ["market", "batch_params_update"],
    vec(struct({ asset: address(asset), hub_id: u32(1), params })),
  );
}

export function states(...rows) {
  const row = ({ asset, index = 1, cash = 0, supplied = 0, borrowed = 0, revenue = 0 }) =>
    vec(
      u32(1),
      address(asset),
      u64(1_790_000_000_000),
      ...[ray(index), ray(1), tokens(cash), ray(supplied), ray(borrowed), ray(revenue)].map(i128),
    );
  return event("pool", ["market", "batch_state_update"], vec(...rows.map(row)));
}

const leg = (action, asset, shares, amount, ...risk) =>
  vec(u32(action), u32(1), address(asset), ...[ray(shares), ray(9), tokens(amount)].map(i128), ...risk.map(u32));

export const deposit = (action, asset, shares, amount) => leg(action, asset, shares, amount, 7800, 900, 7000, 1000);

export const loan = leg;

export const batch = (id, owner, deposits, borrows = []) =>
  event(
    "controller",
    ["position", "batch_update"],
    vec(u64(id), vec(address(owner), u32(1), u32(0)), vec(...deposits), vec(...borrows)),
  );

export const liquidation = (id) =>
  event(
    "controller",
    ["position", "liquidation"],
    struct({
      account_id: u64(id),
      bonus_bps: i128(1700),
      liquidator: address(BOB),
      repaid_usd_wad: i128(100n * 10n ** 18n),
    }),
  );

export const nft = (name, id, ...parties) =>
  event("nft", [name, ...parties.map(address)], struct({ token_id: u32(id) }));

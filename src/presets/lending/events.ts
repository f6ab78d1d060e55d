import type { SorobanEvent } from "../../chains/soroban/event.ts";
import {
  address,
  amount,
  bool,
  list,
  type Shape,
  struct,
  tuple,
  u32,
  u64,
  within,
} from "../../chains/soroban/shape.ts";
import { unwrap } from "../../chains/soroban/value.ts";
import { HaltError } from "../../core/errors.ts";
import {
  borrowLeg,
  type Contracts,
  curveFields,
  depositLeg,
  keyFields,
  listing,
  params,
  stateFields,
} from "./shapes.ts";

/** A leg's action, by its number. */
export const ACTIONS = (
  "Supply Borrow Withdraw Repay LiqRepay LiqSeize Multiply ParamUpd SwDebtR SwColWd RpColWd RpColR CloseWd Migrate " +
  "RpColNet LiqCredit FlashPos"
).split(" ");

const fact =
  <const Type extends string, Data>(type: Type, shape: Shape<Data>) =>
  (event: SorobanEvent) => ({ type, event, data: shape(event.value) });

/** What a note may say that activity has a column for. The rest is its detail. */
type Noted = Partial<{ accountId: number; hubId: number; asset: string; amount: string }>;

/** An event that is activity, and changes no position or market by itself. */
const note = (kind: string, shape: Shape<Noted>) => fact("note", (value) => ({ kind, ...shape(value) }));

const token =
  <const Type extends string>(type: Type, ownerTopic: number) =>
  (event: SorobanEvent) => ({
    type,
    event,
    data: {
      accountId: tokenId(event.value).tokenId,
      owner: within(`topics[${ownerTopic}]`, address, event.topics[ownerTopic]),
    },
  });

const tokenId = struct({ tokenId: u32 });
const account = { accountId: u64 };
const loan = { ...keyFields, amount, fee: amount, caller: address, receiver: address };

const POOL = {
  "market/batch_state_update": fact("states", list(tuple({ ...keyFields, ...stateFields }))),
  "market/batch_params_update": fact("params", list(struct({ ...keyFields, params }))),
  "market/value_ceiling": note("ValueCeiling", struct(keyFields)),
  "strategy/fee": note("StrategyFee", struct({ ...keyFields, amount, amountSent: amount, fee: amount })),
};

const CONTROLLER = {
  "position/batch_update": fact(
    "batch",
    tuple({
      ...account,
      attributes: tuple({ owner: address, spoke: u32, mode: u32 }),
      deposits: list(depositLeg),
      borrows: list(borrowLeg),
    }),
  ),
  "position/liquidation": fact(
    "liquidation",
    struct({ ...account, liquidator: address, repaidUsdWad: amount, bonusBps: amount }),
  ),
  "debt/bad_debt": fact("badDebt", struct({ ...account, totalBorrowUsdWad: amount, totalCollateralUsdWad: amount })),
  "market/create": fact("created", struct({ ...curveFields, hubId: u32, baseAsset: address, marketAddress: address })),
  "config/spoke_asset": fact("listed", struct({ ...keyFields, spokeId: u32, config: listing })),
  "config/remove_spoke_asset": fact("delisted", struct({ ...keyFields, spokeId: u32 })),
  "market/params_update": note("RateChange", struct({ ...keyFields, ...curveFields })),
  "position/flash_loan": note("FlashLoan", struct(loan)),
  "position/flash_position": note("FlashPosition", struct({ ...loan, ...account, amountReceived: amount })),
  "account/delegate": note("Delegate", struct({ ...account, owner: address, delegate: address, granted: bool })),
  "strategy/initial_payment": note(
    "InitialPayment",
    // The payment is in a token, and not in a market, so its amount cannot be scaled like the others.
    (value) => {
      const { amount: paid, ...rest } = payment(value);
      return { ...rest, paid };
    },
  ),
  "strategy/blend_migration": note(
    "BlendMigration",
    struct({ ...account, blendPool: address, collateralCount: u32, debtCount: u32, supplyCount: u32 }),
  ),
  "revenue/claim": note("RevenueClaim", struct({ ...keyFields, amount, accumulator: address, caller: address })),
};

const payment = struct({ ...account, amount, token: address });

const NFT = { mint: token("mint", 1), transfer: token("transfer", 2), burn: token("burn", 1) };

type Readers = typeof POOL & typeof CONTROLLER & typeof NFT;

export type Fact = ReturnType<Readers[keyof Readers]>;

export type FactOf<Type extends Fact["type"]> = Extract<Fact, { type: Type }>;

/** The same topics mean different things on different contracts, so the contract and the topics choose the decoder. */
export function readEvent({ pool, controller, nft }: Contracts, event: SorobanEvent): Fact | null {
  const [first, second] = event.topics.map((topic) => unwrap(topic)[1]);
  const name = event.contract === nft ? String(first) : `${first}/${second}`;
  const readers: Partial<Record<string, (event: SorobanEvent) => Fact>> =
    { [pool]: POOL, [controller]: CONTROLLER, [nft]: NFT }[event.contract] ?? {};
  const read = Object.hasOwn(readers, name) ? readers[name]?.(event) : null;
  if (read?.type === "created" && read.data.marketAddress !== pool) {
    throw new HaltError(
      `The controller's markets are in the pool ${read.data.marketAddress}, but the config says ${pool}.`,
    );
  }
  return read ?? null;
}

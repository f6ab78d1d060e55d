import { z } from "zod";
import { ledgerRange } from "../../../chains/soroban/lists.ts";
import { isoTime } from "../../../core/time.ts";
import { time } from "../../../server/schemas.ts";
import { defineList, type List } from "../../../sync/stream/list.ts";
import { type ActivityRow, activity, KEYS_PER_LEDGER, type LiquidationRow, liquidations } from "../schema.ts";
import { Catalogue, marketLabel } from "./catalogue.ts";
import { accountParameter, addressParameter, marketParameter } from "./parameters.ts";
import { orNull, quantity, ray, wad } from "./quantity.ts";

const origin = { id: z.string(), ledger: z.int(), at: time, eventId: z.string(), txHash: z.string() };

const activitySchema = z.object({
  ...origin,
  kind: z.string().meta({ description: "A leg's action, such as `Borrow`, or another event, such as `BadDebt`" }),
  account: z.string().nullable(),
  market: z.string().nullable(),
  symbol: z.string().nullable(),
  side: z.enum(["supply", "debt"]).nullable(),
  amount: quantity.nullable().meta({ description: "The tokens moved" }),
  shares: quantity.nullable().meta({ description: "What the position holds afterwards" }),
  sharesChange: quantity.nullable(),
  detail: z.record(z.string(), z.unknown()).nullable(),
});

export type ActivityReport = z.infer<typeof activitySchema>;

const unknownInTransfer = quantity.nullable().meta({ description: "Null in Transfer mode, whose events do not tell" });

const liquidationSchema = z.object({
  ...origin,
  account: z.string(),
  liquidator: z.string(),
  mode: z.enum(["credit", "transfer"]),
  receiver: z.string().nullable().meta({ description: "The account that was credited" }),
  repaidUsd: quantity,
  bonusBps: z.int(),
  repaid: z.array(z.object({ ...marketLabel, amount: quantity.nullable() })),
  seized: z.array(
    z.object({
      ...marketLabel,
      gross: quantity.nullable(),
      net: unknownInTransfer,
      fee: unknownInTransfer,
      feeShares: unknownInTransfer,
    }),
  ),
});

export type LiquidationReport = z.infer<typeof liquidationSchema>;

function describeOrigin({ key, ledger, at, eventId, txHash }: ActivityRow | LiquidationRow) {
  return { id: String(key), ledger, at: isoTime(at), eventId, txHash };
}

export function describeActivity(row: ActivityRow, catalogue: Catalogue): ActivityReport {
  const { kind, market, side, detail } = row;
  return {
    ...describeOrigin(row),
    kind,
    account: orNull(row.account, String),
    market,
    symbol: catalogue.symbol(market),
    side,
    amount: catalogue.tokens(market, row.amount),
    shares: orNull(row.shares, ray),
    sharesChange: orNull(row.sharesChange, ray),
    detail,
  };
}

export function describeLiquidation(row: LiquidationRow, catalogue: Catalogue): LiquidationReport {
  return {
    ...describeOrigin(row),
    account: String(row.account),
    liquidator: row.liquidator,
    mode: row.receiver === null ? "transfer" : "credit",
    receiver: orNull(row.receiver, String),
    repaidUsd: wad(row.repaidUsd),
    bonusBps: row.bonusBps,
    repaid: row.repaid.map(({ market, amount }) => ({
      ...catalogue.label(market),
      amount: catalogue.tokens(market, amount),
    })),
    seized: row.seized.map(({ market, gross, net, fee, feeShares }) => ({
      ...catalogue.label(market),
      gross: catalogue.tokens(market, gross),
      net: catalogue.tokens(market, net),
      fee: catalogue.tokens(market, fee),
      feeShares: orNull(feeShares, ray),
    })),
  };
}

export const activityList = (source: string): List =>
  defineList({
    path: "/v1/lending/activity",
    summary: "What accounts and markets have done, newest first",
    source,
    table: activity,
    order: "desc",
    filters: {
      account: { column: activity.account, schema: accountParameter.optional() },
      kind: { column: activity.kind, schema: z.string().max(40).optional() },
      market: { column: activity.market, schema: marketParameter.optional() },
    },
    range: ledgerRange(KEYS_PER_LEDGER),
    item: activitySchema,
    related: Catalogue.queries,
    present(rows, { related }) {
      const catalogue = new Catalogue(...related);
      return rows.map((row) => describeActivity(row, catalogue));
    },
  });

export const liquidationList = (source: string): List =>
  defineList({
    path: "/v1/lending/liquidations",
    summary: "Liquidations with what was seized, what was received and the fee between, newest first",
    source,
    table: liquidations,
    order: "desc",
    filters: {
      account: { column: liquidations.account, schema: accountParameter.optional() },
      liquidator: { column: liquidations.liquidator, schema: addressParameter.optional() },
    },
    range: ledgerRange(KEYS_PER_LEDGER),
    item: liquidationSchema,
    related: Catalogue.queries,
    present(rows, { related }) {
      const catalogue = new Catalogue(...related);
      return rows.map((row) => describeLiquidation(row, catalogue));
    },
  });

import { z } from "zod";
import { isoTime, isoTimeOrNull } from "../../../core/time.ts";
import { notFound } from "../../../server/errors.ts";
import { time, timeParameter } from "../../../server/schemas.ts";
import { defineList, type List } from "../../../sync/stream/list.ts";
import { interestRates, parseTotals, tokenAmounts, utilizationRate } from "../math.ts";
import { type HistoryRow, history, type Market, markets } from "../schema.ts";
import type { MarketState } from "../shapes.ts";
import { Catalogue } from "./catalogue.ts";
import { marketParameter } from "./parameters.ts";
import { orNull, quantity, ray, scaled, wad } from "./quantity.ts";
import { hasCurrentPrices, soFar } from "./read.ts";

const stateSchema = z.object({
  ledger: z.int(),
  accruedTo: time.meta({ description: "The figures are as the pool stored them, with interest up to here" }),
  supplied: quantity.nullable(),
  borrowed: quantity.nullable(),
  cash: quantity,
  revenue: quantity.nullable(),
  suppliedShares: quantity,
  borrowedShares: quantity,
  revenueShares: quantity,
  supplyIndex: quantity,
  borrowIndex: quantity,
  utilization: quantity,
  borrowRate: quantity.nullable().meta({ description: "A year, before compounding" }),
  depositRate: quantity.nullable(),
});

export type StateReport = z.infer<typeof stateSchema>;

const marketSchema = z.object({
  id: z.string(),
  hubId: z.int(),
  asset: z.string(),
  symbol: z.string().nullable(),
  decimals: z.int().nullable(),
  state: stateSchema.nullable(),
  params: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).nullable(),
  listings: z.record(z.string(), z.record(z.string(), z.unknown())).meta({ description: "Risk settings, by spoke" }),
  price: z
    .object({ usd: quantity.nullable(), problem: z.string().nullable(), publishedAt: time.nullable(), polledAt: time })
    .nullable(),
});

export type MarketReport = z.infer<typeof marketSchema>;

type Rates = Record<"borrowRate" | "depositRate", string | bigint | null>;

function describeState(
  ledger: number,
  state: MarketState,
  decimals: number | undefined,
  rates: Rates | null,
): StateReport {
  const totals = parseTotals(state);
  const amounts = orNull(decimals, (known) => tokenAmounts(totals, known));
  return {
    ledger,
    accruedTo: isoTime(state.lastTimestamp / 1000),
    supplied: amounts && scaled(amounts.supplied, decimals),
    borrowed: amounts && scaled(amounts.borrowed, decimals),
    cash: scaled(state.cash, decimals),
    revenue: amounts && scaled(amounts.revenue, decimals),
    suppliedShares: ray(state.supplied),
    borrowedShares: ray(state.borrowed),
    revenueShares: ray(state.revenue),
    supplyIndex: ray(state.supplyIndex),
    borrowIndex: ray(state.borrowIndex),
    utilization: ray(utilizationRate(totals)),
    borrowRate: orNull(rates?.borrowRate, ray),
    depositRate: orNull(rates?.depositRate, ray),
  };
}

export const describeHistory = (row: HistoryRow, catalogue: Catalogue): StateReport =>
  describeState(row.ledger, row.state, catalogue.decimals(row.market), row);

export function describeMarket(
  { id, hubId, asset, state, params, listings, ledger }: Market,
  catalogue: Catalogue,
  usePrices: boolean,
): MarketReport {
  const { prices, polledAt = 0 } = catalogue.watch ?? {};
  return {
    id,
    hubId,
    asset,
    symbol: catalogue.symbol(id),
    decimals: params?.assetDecimals ?? null,
    state:
      state && describeState(ledger, state, params?.assetDecimals, params && interestRates(parseTotals(state), params)),
    params,
    listings,
    price: orNull(prices?.[asset], ({ usd, problem, at }) => ({
      usd: usePrices ? orNull(usd, wad) : null,
      problem: usePrices ? problem : "it has not been polled lately",
      publishedAt: isoTimeOrNull(at),
      polledAt: isoTime(polledAt),
    })),
  };
}

export const marketList = (source: string): List =>
  defineList({
    path: "/v1/lending/markets",
    summary: "Every market, with its totals, rates, parameters and price",
    source,
    table: markets,
    order: "asc",
    filters: {},
    item: marketSchema,
    related: Catalogue.queries,
    present(rows, { view, related }) {
      const catalogue = new Catalogue(...related);
      return rows.map((market) => describeMarket(market, catalogue, hasCurrentPrices({ view, catalogue })));
    },
  });

export const historyList = (source: string): List =>
  defineList({
    path: "/v1/lending/markets/{id}/history",
    summary: "A market at the end of each ledger that changed it, oldest first",
    source,
    table: history,
    sortBy: history.at,
    order: "asc",
    filters: { id: { column: history.market, schema: marketParameter } },
    range: { from: ["from", timeParameter("The earliest.")], to: ["to", timeParameter("The latest.")] },
    item: stateSchema,
    related: Catalogue.queries,
    present(rows, { view, related, parameters: { id } }) {
      const catalogue = new Catalogue(...related);
      if (!catalogue.markets.has(String(id))) throw notFound(`There is no market ${id}${soFar(view)}.`);
      return rows.map((row) => describeHistory(row, catalogue));
    },
  });

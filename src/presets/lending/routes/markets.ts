import { createRoute } from "@hono/zod-openapi";
import { and, eq, gte, lte, sql } from "drizzle-orm";
import { z } from "zod";
import type { SorobanSource } from "../../../chains/soroban/source.ts";
import { isoTime, isoTimeOrNull, NEVER } from "../../../core/time.ts";
import type { Api } from "../../../server/context.ts";
import { notFound } from "../../../server/errors.ts";
import { stateFreshness } from "../../../server/freshness.ts";
import { listQuery, listSchema, pageOf, readCursor } from "../../../server/paging.ts";
import { errors, json, time, timeParameter } from "../../../server/schemas.ts";
import { amountsOf, ratesOf, totalsOf, utilizationOf } from "../math.ts";
import { type HistoryRow, history, type Market } from "../schema.ts";
import type { MarketState } from "../shapes.ts";
import { type Catalogue, orNull, quantity, ray, scaled, wad } from "./catalogue.ts";
import { hasCurrentPrices, marketParameter, serve, soFar } from "./serve.ts";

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
  const totals = totalsOf(state);
  const amounts = orNull(decimals, (known) => amountsOf(totals, known));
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
    utilization: ray(utilizationOf(totals)),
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
    state: state && describeState(ledger, state, params?.assetDecimals, params && ratesOf(totalsOf(state), params)),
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

const listRoute = createRoute({
  method: "get",
  path: "/v1/lending/markets",
  summary: "Every market, with its totals, rates, parameters and price",
  request: { query: z.object(listQuery) },
  responses: { 200: json("The markets", listSchema(marketSchema)), ...errors(400, 503) },
});

const historyRoute = createRoute({
  method: "get",
  path: "/v1/lending/markets/{id}/history",
  summary: "A market at the end of each ledger that changed it, oldest first",
  request: {
    params: z.object({ id: marketParameter }),
    query: z.object({ from: timeParameter("The earliest."), to: timeParameter("The latest."), ...listQuery }),
  },
  responses: { 200: json("Its states", listSchema(stateSchema)), ...errors(400, 404, 503) },
});

export function marketRoutes(api: Api, source: SorobanSource): void {
  api.openapi(listRoute, async (c) => {
    const { limit, cursor, maxLag } = c.req.valid("query");
    const after = readCursor(cursor, z.string()) ?? "";
    const served = await serve(c, source);
    const { view, catalogue } = served;
    const freshness = stateFreshness(c, view.mark(), maxLag);
    const later = [...catalogue.markets.values()].filter(({ id }) => id > after);
    const { rows, next } = pageOf(later, limit, ({ id }) => id);
    return c.json(
      { items: rows.map((market) => describeMarket(market, catalogue, hasCurrentPrices(served))), next, freshness },
      200,
    );
  });

  api.openapi(historyRoute, async (c) => {
    const { id } = c.req.valid("param");
    const { from = 0, to = NEVER, limit, cursor, maxLag } = c.req.valid("query");
    const [at, key] = readCursor(cursor, z.tuple([z.int(), z.int()])) ?? [0, 0];
    const times = and(gte(history.at, Math.max(from, at)), lte(history.at, to));
    const query = c.var.runtime.db
      .select()
      .from(history)
      // The plus keeps SQLite on the market's index.
      .where(and(eq(history.market, id), times, sql`+${history.key} > ${key}`))
      .orderBy(history.at, history.key)
      .limit(limit + 1);
    const { view, catalogue, rows: found } = await serve(c, source, query);
    const freshness = stateFreshness(c, view.mark(), maxLag);
    if (!catalogue.markets.has(id)) throw notFound(`There is no market ${id}${soFar(freshness)}.`);
    const { rows, next } = pageOf(found, limit, (row) => [row.at, row.key]);
    return c.json({ items: rows.map((row) => describeHistory(row, catalogue)), next, freshness }, 200);
  });
}

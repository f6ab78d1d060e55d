import { createRoute } from "@hono/zod-openapi";
import { and, desc, gt, lte } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { z } from "zod";
import {
  checkLedgers,
  ledgersQuery,
  markOfLedgers,
  pageOfSearch,
  SEARCH_NOTE,
} from "../../../chains/soroban/routes.ts";
import { narrow } from "../../../chains/soroban/search.ts";
import type { SorobanSource } from "../../../chains/soroban/source.ts";
import { isoTime } from "../../../core/time.ts";
import type { Api, ApiContext } from "../../../server/context.ts";
import { stateFreshness } from "../../../server/freshness.ts";
import { listQuery, listSchema, readCursor } from "../../../server/paging.ts";
import { errors, json, time } from "../../../server/schemas.ts";
import { type ActivityRow, activity, keyAfter, type LiquidationRow, liquidations } from "../schema.ts";
import { type Catalogue, marketLabel, orNull, quantity, ray, wad } from "./catalogue.ts";
import { accountParameter, addressParameter, marketParameter, serve } from "./serve.ts";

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
    ...{ kind, account: orNull(row.account, String), market, symbol: catalogue.symbol(market), side },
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

const searchQuery = z.object({ account: accountParameter.optional(), ...ledgersQuery, ...listQuery });

const activityRoute = createRoute({
  method: "get",
  path: "/v1/lending/activity",
  summary: "What accounts and markets have done, newest first",
  description: SEARCH_NOTE,
  request: { query: searchQuery.extend({ market: marketParameter.optional(), kind: z.string().max(40).optional() }) },
  responses: { 200: json("The activity", listSchema(activitySchema)), ...errors(400, 503) },
});

const liquidationsRoute = createRoute({
  method: "get",
  path: "/v1/lending/liquidations",
  summary: "Liquidations with what was seized, what was received and the fee between, newest first",
  description: SEARCH_NOTE,
  request: { query: searchQuery.extend({ liquidator: addressParameter.optional() }) },
  responses: { 200: json("The liquidations", listSchema(liquidationSchema)), ...errors(400, 503) },
});

async function search<Table extends typeof activity | typeof liquidations, Item>(
  c: ApiContext,
  source: SorobanSource,
  table: Table,
  { fromLedger, toLedger, limit, cursor, maxLag }: z.output<typeof searchQuery>,
  filters: readonly (readonly [SQLiteColumn, string | number | undefined])[],
  describe: (row: Table["$inferSelect"], catalogue: Catalogue) => Item,
) {
  const { runtime } = c.var;
  checkLedgers(fromLedger, toLedger);
  const newest = Math.min(keyAfter(toLedger), (readCursor(cursor, z.int()) ?? Number.POSITIVE_INFINITY) - 1);
  const keysAfter = (key: number) => and(gt(table.key, key), lte(table.key, newest));
  const first = keyAfter(fromLedger - 1);
  const { where, stop } = await narrow(
    (query) => runtime.withSchema(query),
    table.key,
    keysAfter(first),
    filters,
    desc,
  );
  const query = runtime.db
    .select()
    .from(table as typeof activity)
    .where(and(keysAfter(stop === undefined ? first : stop - 1), where))
    .orderBy(desc(table.key))
    .limit(limit + 1);

  const { view, state, catalogue, rows: found } = await serve(c, source, query);
  const mark = markOfLedgers(view, state, fromLedger, toLedger);
  // Ledgers that have been read again are projected only after the last of them.
  const freshness = stateFreshness(c, { ...mark, complete: mark.complete && state.rereads.length === 0 }, maxLag);
  const { rows, next } = pageOfSearch(found, limit, ({ key }) => key, stop);
  return { items: rows.map((row) => describe(row, catalogue)), next, freshness };
}

export function activityRoutes(api: Api, source: SorobanSource): void {
  api.openapi(activityRoute, async (c) => {
    const query = c.req.valid("query");
    const filters = [
      [activity.account, query.account],
      [activity.kind, query.kind],
      [activity.market, query.market],
    ] as const;
    return c.json(await search(c, source, activity, query, filters, describeActivity), 200);
  });

  api.openapi(liquidationsRoute, async (c) => {
    const query = c.req.valid("query");
    const filters = [
      [liquidations.account, query.account],
      [liquidations.liquidator, query.liquidator],
    ] as const;
    return c.json(await search(c, source, liquidations, query, filters, describeLiquidation), 200);
  });
}

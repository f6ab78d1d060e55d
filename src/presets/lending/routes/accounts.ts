import { createRoute } from "@hono/zod-openapi";
import { and, eq, gt } from "drizzle-orm";
import { z } from "zod";
import type { SorobanSource } from "../../../chains/soroban/source.ts";
import { isoTime, isoTimeOrNull } from "../../../core/time.ts";
import type { Api } from "../../../server/context.ts";
import { notFound } from "../../../server/errors.ts";
import { freshnessQuery, freshnessSchema, stateFreshness } from "../../../server/freshness.ts";
import { listQuery, listSchema, pageOf, readCursor } from "../../../server/paging.ts";
import { errors, json, time } from "../../../server/schemas.ts";
import { type Health, healthOf, type Quotes, quotesAt } from "../health.ts";
import { half, tokensOf } from "../math.ts";
import { type Account, accounts } from "../schema.ts";
import type { Position } from "../shapes.ts";
import { type Catalogue, marketLabel, orNull, quantity, ray, wad } from "./catalogue.ts";
import { accountParameter, addressParameter, hasCurrentPrices, type Served, serve, soFar } from "./serve.ts";

const position = z.object({
  ...marketLabel,
  shares: quantity,
  amount: quantity.nullable().meta({ description: "In tokens, with interest up to `accruedTo`" }),
});

const bps = z.int().meta({ description: "In basis points" });

export const accountSchema = z.object({
  id: z.string(),
  owner: z.string(),
  spoke: z.int().nullable(),
  mode: z.enum(["normal", "multiply", "long", "short", "other"]).nullable(),
  closed: z.boolean(),
  ledger: z.int().meta({ description: "Of its last change" }),
  supply: z.array(
    position.extend({ liquidationThreshold: bps, liquidationBonus: bps, loanToValue: bps, liquidationFees: bps }),
  ),
  debt: z.array(position),
  accruedTo: time,
  healthFactor: quantity.nullable().meta({ description: "Null without debt, or without a usable price" }),
  collateralUsd: quantity.nullable(),
  weightedCollateralUsd: quantity.nullable(),
  debtUsd: quantity.nullable(),
  pricesPolledAt: time.nullable(),
});

export type AccountReport = z.infer<typeof accountSchema>;

const MODES = ["normal", "multiply", "long", "short"] as const;

/** Values accounts at one moment. */
export class Valuer {
  readonly #catalogue: Catalogue;
  readonly #now: number;
  readonly #quotes: Quotes;

  constructor(catalogue: Catalogue, now: number, usePrices: boolean) {
    this.#catalogue = catalogue;
    this.#now = now;
    this.#quotes = quotesAt(catalogue.markets.values(), (usePrices && catalogue.watch?.prices) || {}, now);
  }

  health(account: Account): Health | null {
    return healthOf(account, this.#quotes);
  }

  describe(account: Account, health = this.health(account)): AccountReport {
    const { id, owner, spoke, mode, closed, ledger, supply, debt } = account;
    return {
      ...{ id: String(id), owner, spoke, closed, ledger },
      mode: orNull(mode, (number) => MODES[number] ?? "other"),
      supply: supply.map((one) => ({ ...one, ...this.#describePosition(one, "supplyIndex") })),
      debt: debt.map((one) => this.#describePosition(one, "borrowIndex")),
      accruedTo: isoTime(this.#now),
      healthFactor: debt.length > 0 ? orNull(health?.factor, wad) : null,
      collateralUsd: orNull(health?.collateral, wad),
      weightedCollateralUsd: orNull(health?.weighted, wad),
      debtUsd: orNull(health?.debt, wad),
      pricesPolledAt: isoTimeOrNull(this.#catalogue.watch?.polledAt || null),
    };
  }

  #describePosition({ market, shares }: Position, side: "supplyIndex" | "borrowIndex") {
    const catalogue = this.#catalogue;
    const index = this.#quotes.get(market)?.[side];
    const tokens = orNull(index, (known) => tokensOf(BigInt(shares), known, catalogue.decimals(market) ?? 0, half));
    return { ...catalogue.label(market), shares: ray(shares), amount: catalogue.tokens(market, tokens) };
  }
}

const valuerFor = (served: Served<unknown>) =>
  new Valuer(served.catalogue, served.view.moment.now, hasCurrentPrices(served));

const listRoute = createRoute({
  method: "get",
  path: "/v1/lending/accounts",
  summary: "Accounts with their owners and positions, by number",
  request: {
    query: z.object({
      owner: addressParameter.optional(),
      status: z.enum(["open", "closed"]).default("open"),
      ...listQuery,
    }),
  },
  responses: { 200: json("The accounts", listSchema(accountSchema)), ...errors(400, 503) },
});

const oneRoute = createRoute({
  method: "get",
  path: "/v1/lending/accounts/{id}",
  summary: "One account, open or closed",
  request: { params: z.object({ id: accountParameter }), query: z.object(freshnessQuery) },
  responses: {
    200: json("The account", accountSchema.extend({ freshness: freshnessSchema })),
    ...errors(400, 404, 503),
  },
});

export function accountRoutes(api: Api, source: SorobanSource): void {
  api.openapi(listRoute, async (c) => {
    const { owner, status, limit, cursor, maxLag } = c.req.valid("query");
    const after = gt(accounts.id, readCursor(cursor, z.int()) ?? -1);
    const query = c.var.runtime.db
      .select()
      .from(accounts)
      .where(and(eq(accounts.closed, status === "closed"), owner ? eq(accounts.owner, owner) : undefined, after))
      .orderBy(accounts.id)
      .limit(limit + 1);
    const served = await serve(c, source, query);
    const freshness = stateFreshness(c, served.view.mark(), maxLag);
    const { rows, next } = pageOf(served.rows, limit, ({ id }) => id);
    const valuer = valuerFor(served);
    return c.json({ items: rows.map((account) => valuer.describe(account)), next, freshness }, 200);
  });

  api.openapi(oneRoute, async (c) => {
    const { id } = c.req.valid("param");
    const served = await serve(c, source, c.var.runtime.db.select().from(accounts).where(eq(accounts.id, id)));
    const freshness = stateFreshness(c, served.view.mark(), c.req.valid("query").maxLag);
    const [account] = served.rows;
    if (!account) throw notFound(`There is no account ${id}${soFar(freshness)}.`);
    return c.json({ ...valuerFor(served).describe(account), freshness }, 200);
  });
}

import { eq } from "drizzle-orm";
import { z } from "zod";
import { isoTime, isoTimeOrNull } from "../../../core/time.ts";
import type { Source } from "../../../runtime/source.ts";
import type { SourceView } from "../../../runtime/source-view.ts";
import type { Api } from "../../../server/context.ts";
import { dataJson, dataRoute } from "../../../server/data-route.ts";
import { notFound } from "../../../server/errors.ts";
import { errors, time } from "../../../server/schemas.ts";
import { defineList, type List } from "../../../sync/stream/list.ts";
import { accountHealth, debtValue, type Health, type Quotes, quotesAt, supplyValue } from "../health.ts";
import { half, sharesToTokens } from "../math.ts";
import { type Account, accounts } from "../schema.ts";
import type { Position } from "../shapes.ts";
import { Catalogue, marketLabel } from "./catalogue.ts";
import { accountParameter, addressParameter } from "./parameters.ts";
import { orNull, quantity, ray, wad } from "./quantity.ts";
import { hasCurrentPrices, readWithCatalogue, soFar } from "./read.ts";

const position = z.object({
  ...marketLabel,
  shares: quantity,
  amount: quantity.nullable().meta({ description: "In tokens, with interest up to `accruedTo`" }),
  priceUsd: quantity.nullable().meta({ description: "Null without a usable price, as is the value" }),
  valueUsd: quantity.nullable(),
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
    position.extend({
      weightedUsd: quantity.nullable().meta({ description: "The value times the liquidation threshold" }),
      liquidationThreshold: bps,
      liquidationBonus: bps,
      loanToValue: bps,
      liquidationFees: bps,
    }),
  ),
  debt: z.array(position),
  accruedTo: time,
  healthFactor: quantity.nullable().meta({ description: "Null without debt, or without a usable price" }),
  collateralUsd: quantity.nullable(),
  weightedCollateralUsd: quantity.nullable(),
  debtUsd: quantity.nullable(),
  pricesPolledAt: time.nullable(),
  obstacles: z.array(z.string()).meta({ description: "What would make a liquidation fail, or leaves it unknown" }),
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
    return accountHealth(account, this.#quotes);
  }

  describe(account: Account, health = this.health(account)): AccountReport {
    const { id, owner, spoke, mode, closed, ledger, supply, debt } = account;
    return {
      id: String(id),
      owner,
      spoke,
      closed,
      ledger,
      mode: orNull(mode, (number) => MODES[number] ?? "other"),
      supply: supply.map((one) => {
        const value = supplyValue(one, this.#quotes);
        const described = this.#describePosition(one, "supplyIndex", value?.usd);
        return { ...one, ...described, weightedUsd: orNull(value?.weighted, wad) };
      }),
      debt: debt.map((one) => this.#describePosition(one, "borrowIndex", debtValue(one, this.#quotes))),
      accruedTo: isoTime(this.#now),
      healthFactor: debt.length > 0 ? orNull(health?.factor, wad) : null,
      collateralUsd: orNull(health?.collateral, wad),
      weightedCollateralUsd: orNull(health?.weighted, wad),
      debtUsd: orNull(health?.debt, wad),
      pricesPolledAt: isoTimeOrNull(this.#catalogue.watch?.polledAt || null),
      obstacles: this.#obstaclesTo(account),
    };
  }

  #obstaclesTo({ supply, debt, spoke }: Account): string[] {
    const { markets, watch: polled } = this.#catalogue;
    const listing = (market: string) => markets.get(market)?.listings[String(spoke)];
    const unpriced = [...supply, ...debt].flatMap(({ market }) => {
      if (this.#quotes.get(market)?.price != null) return [];
      const { asset = "", params } = markets.get(market) ?? {};
      const price = params ? polled?.prices[asset] : undefined;
      return `${market} cannot be valued: ${price?.problem ?? `it has not been polled ${price ? "lately" : "yet"}`}`;
    });
    return [
      ...new Set(unpriced),
      ...debt.filter(({ market }) => listing(market)?.paused).map(({ market }) => `${market} is paused`),
      ...supply.filter(({ market }) => listing(market)?.noSeize).map(({ market }) => `${market} cannot be seized`),
    ];
  }

  #describePosition({ market, shares }: Position, side: "supplyIndex" | "borrowIndex", usd?: bigint | null) {
    const catalogue = this.#catalogue;
    const quote = this.#quotes.get(market);
    const tokens = orNull(quote?.[side], (known) =>
      sharesToTokens(BigInt(shares), known, catalogue.decimals(market) ?? 0, half),
    );
    return {
      ...catalogue.label(market),
      shares: ray(shares),
      amount: catalogue.tokens(market, tokens),
      priceUsd: orNull(quote?.price, wad),
      valueUsd: orNull(usd, wad),
    };
  }
}

const valuerFor = (view: SourceView, catalogue: Catalogue) =>
  new Valuer(catalogue, view.moment.now, hasCurrentPrices({ view, catalogue }));

const isClosed = z
  .enum(["open", "closed"])
  .default("open")
  .transform((status) => status === "closed");

export const accountList = (source: string): List =>
  defineList({
    path: "/v1/lending/accounts",
    summary: "Accounts with their owners and positions, by number",
    source,
    table: accounts,
    order: "asc",
    filters: {
      owner: { column: accounts.owner, schema: addressParameter.optional() },
      status: { column: accounts.closed, schema: isClosed },
    },
    item: accountSchema,
    related: Catalogue.queries,
    present(rows, { view, related }) {
      const valuer = valuerFor(view, new Catalogue(...related));
      return rows.map((account) => valuer.describe(account));
    },
  });

const oneRoute = dataRoute({
  path: "/v1/lending/accounts/{id}",
  summary: "One account, open or closed",
  request: { params: z.object({ id: accountParameter }) },
  responses: {
    200: dataJson("The account", accountSchema),
    ...errors(404),
  },
});

export function accountRoute(api: Api, source: Source): void {
  api.openapi(oneRoute, async (c) => {
    const { id } = c.req.valid("param");
    const { view, catalogue, rows } = await readWithCatalogue(c, source, (db) =>
      db.select().from(accounts).where(eq(accounts.id, id)),
    );
    if (!rows[0]) throw notFound(`There is no account ${id}${soFar(view)}.`);
    return c.json(valuerFor(view, catalogue).describe(rows[0]), 200);
  });
}

import { createRoute } from "@hono/zod-openapi";
import { mapValues, omit, pick } from "es-toolkit";
import { z } from "zod";
import type { Range } from "../../core/ranges.ts";
import { floorTo, HOUR, isoDay, NEVER, nowSeconds } from "../../core/time.ts";
import { type Published, parseFile } from "../../exports/files/published-file.ts";
import { type Answer, answerCached, MIN_PAGE_BYTES } from "../../server/answer-cache.ts";
import { BEARER } from "../../server/auth.ts";
import type { Api, ApiContext } from "../../server/context.ts";
import { csvContent } from "../../server/csv.ts";
import { csvText } from "../../server/csv-text.ts";
import { dataRoute, withFreshness } from "../../server/data-route.ts";
import { ApiError, badParameter, notFound } from "../../server/errors.ts";
import { refuseEarlyIfLagging } from "../../server/freshness.ts";
import { sourceNamed } from "../../server/lookup.ts";
import { answerFile, fileSchema, openFile } from "../../server/published.ts";
import { errors, json, time } from "../../server/schemas.ts";
import { rangesOf } from "../../sync/grid/grid.ts";
import { GridView } from "../../sync/grid/grid-view.ts";
import type { MarketFile } from "./analytics.ts";
import type { Dated, MarketDay } from "./days.ts";
import { hourlyPage, storedHours } from "./hourly.ts";
import { type ListedMarket, listedMarketSchema } from "./market-list.ts";
import { DEFAULT_SPAN, MAX_HOURS, type MarketQuery, marketQuery } from "./market-query.ts";
import { MarketView } from "./market-view.ts";
import { MARKET_COLUMNS } from "./metrics.ts";
import type { Market, Registry } from "./registry.ts";
import { STANDARD_COLUMNS, VAULT_TABLE_COLUMNS, vaultTable } from "./tables.ts";

const marketsRoute = dataRoute({
  path: "/api/markets",
  summary: "Loop's markets, vaults and series, from R2 alone",
  responses: { 200: json("`meta.json`, and `source`", fileSchema) },
});

const hoursSchema = z.array(z.looseObject({ ts: time, block: z.int() }));

const hourlySchema = z.object({
  market: z.string(),
  hourly: hoursSchema,
  vaults: z.record(z.string(), hoursSchema),
  next: z.string().nullable(),
});

const marketRoute = dataRoute({
  path: "/api/markets/{id}",
  summary: "One market's figures and its vaults', by day or by hour",
  request: { params: z.object({ id: z.string() }), query: marketQuery },
  responses: {
    200: {
      description: "The market's file, or a page of hours",
      content: { ...json("", z.union([fileSchema, withFreshness(hourlySchema)])).content, ...csvContent },
    },
    404: json("An unknown market, for which `error` is text, or an unknown vault", z.object({ error: z.unknown() })),
  },
});

const adminRoute = createRoute({
  method: "get",
  path: "/admin/markets",
  summary: "Loop's markets, as the config has them",
  security: BEARER,
  responses: { 200: json("The markets", z.object({ markets: z.array(listedMarketSchema) })), ...errors(401) },
});

async function open(c: ApiContext, name: string): Promise<Published> {
  const published = await openFile(c, name);
  if (!published)
    throw new ApiError(503, "not_published", `${name}.json has not been published yet. The next cycle will.`);
  return published;
}

const wantsVaults = ({ table, vault }: MarketQuery): boolean => (table ? table === "vaults" : vault !== undefined);

/** Applied to the table, not to the vaults that it is made from, since a vault's shares are of all of them. */
const ofVault = <Row extends { vault: string }>(rows: Row[], { vault }: MarketQuery): Row[] =>
  rows.filter((row) => vault === undefined || row.vault === vault);

const pickVault = <Rows>(vaults: Record<string, Rows>, { vault }: MarketQuery) =>
  vault ? pick(vaults, [vault]) : vaults;

const withoutTimes = (query: MarketQuery) => omit(query, ["from", "to", "cursor"]);

const PARTIAL_HEADER = "Tidemark-Partial";

/** The standard CSV has no column for the flags, so a header says which totals lack a vault, and on how many days. */
function partialHeaders(daily: readonly MarketDay[]): Record<string, string> {
  const totals = (["collateral_value", "vault_debt"] as const).flatMap((total) => {
    const days = daily.filter((row) => row[`${total}_partial`]).length;
    return days > 0 ? `${total};days=${days}` : [];
  });
  return totals.length > 0 ? { [PARTIAL_HEADER]: totals.join(", ") } : {};
}

function daysWithin(published: Published, { from = 0, to = NEVER }: MarketQuery): MarketFile {
  const file = parseFile<MarketFile>(published);
  const [first, last] = [isoDay(from), isoDay(to)];
  const within = <Row extends Dated>(rows: Row[]) => rows.filter(({ day }) => first <= day && day <= last);
  const analytics = mapValues(file.analytics, within<Dated>) as MarketFile["analytics"];
  return { ...file, daily: within(file.daily), vaults: mapValues(file.vaults, within), analytics };
}

function dailyCsv({ market, daily, vaults }: MarketFile, query: MarketQuery): Answer {
  if (!wantsVaults(query)) {
    const csv = csvText(["day", ...(query.columns ? MARKET_COLUMNS : STANDARD_COLUMNS)], daily);
    return { csv, name: `loop-${market}-daily`, headers: partialHeaders(daily) };
  }
  const rows = vaultTable(vaults, ({ day }) => day);
  return { csv: csvText(["day", ...VAULT_TABLE_COLUMNS], ofVault(rows, query)), name: `loop-${market}-vaults-daily` };
}

async function answerDays(c: ApiContext, { id }: Market, query: MarketQuery) {
  const { from = 0, to = NEVER, format } = query;
  const published = await open(c, id);
  if (format === "csv") {
    c.header("Access-Control-Expose-Headers", PARTIAL_HEADER, { append: true });
    const madeFrom = [published.entry.object, isoDay(from), isoDay(to), withoutTimes(query)];
    return answerCached(c, madeFrom, () => dailyCsv(daysWithin(published, query), query));
  }
  if (from === 0 && to === NEVER && !query.vault) return answerFile(c, published);

  const file = daysWithin(published, query);
  const bytes = new TextEncoder().encode(JSON.stringify({ ...file, vaults: pickVault(file.vaults, query) }));
  return answerFile(c, { ...published, bytes });
}

async function answerHours(c: ApiContext, market: Market, query: MarketQuery) {
  const { runtime, reads } = c.var;
  const { to = NEVER, from = Math.min(to, nowSeconds()) - DEFAULT_SPAN + 1, cursor = from, limit, format } = query;
  const sourceView = await reads.view(sourceNamed(runtime.sources, market.chain));
  const grid = new GridView(runtime.db, sourceView);
  const view = new MarketView(grid, market);
  const times: Range = [Math.max(0, query.from ?? Math.min(from, cursor)), floorTo(to, HOUR) + HOUR];
  reads.setMark(sourceView, grid.mark({ series: view.series, times }));
  refuseEarlyIfLagging(c);

  const pageSize = limit ?? MAX_HOURS;
  const hours = storedHours(grid, view, [Math.max(times[0], cursor), times[1]], pageSize + 1);
  // Nothing in a saved CSV would show that it was cut short.
  if (hours.length > pageSize && format === "csv" && !limit) {
    throw badParameter(
      "to",
      `a CSV holds ${MAX_HOURS} hours: narrow the range, or give \`limit\` and follow the Link header`,
    );
  }

  const { id } = market;
  async function make(): Promise<Answer> {
    const { hourly, vaults, next } = await hourlyPage(view, hours, pageSize);
    if (format !== "csv") return { json: { market: id, hourly, vaults: pickVault(vaults, query), next }, next };
    if (!wantsVaults(query)) {
      return { csv: csvText(["ts", "block", ...MARKET_COLUMNS], hourly), name: `loop-${id}-hourly`, next };
    }
    const rows = ofVault(
      vaultTable(vaults, ({ ts }) => ts.slice(0, 13)),
      query,
    );
    return { csv: csvText(["ts", "block", ...VAULT_TABLE_COLUMNS], rows), name: `loop-${id}-vaults-hourly`, next };
  }
  const { rowsVersion } = sourceView;
  const madeFrom = rowsVersion ? [rowsVersion, rangesOf(hours, HOUR), withoutTimes(query)] : null;
  return answerCached(c, madeFrom, make, MIN_PAGE_BYTES);
}

export function loopRoutes(api: Api, { markets }: Registry, listed: ListedMarket[]): void {
  api.openapi(adminRoute, (c) => c.json({ markets: listed }, 200));

  api.openapi(marketsRoute, async (c) => answerFile(c, await open(c, "meta"), { source: "static" }));

  api.openapi(marketRoute, async (c) => {
    const { id } = c.req.valid("param");
    const query = c.req.valid("query");
    const market = markets.find((one) => one.id === id);
    // Unlike every other error, this has the shape that clients of the Python indexer's API know.
    if (!market) return c.json({ error: `unknown market ${id}` }, 404);
    if (query.vault !== undefined && !market.vaults.some((vault) => vault.id === query.vault)) {
      throw notFound(`unknown vault ${query.vault}`);
    }
    if ((query.to ?? NEVER) < (query.from ?? 0)) throw badParameter("to", "expected a time at or after `from`");
    return query.interval === "1h" ? answerHours(c, market, query) : answerDays(c, market, query);
  });
}

import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import type { Api, ApiContext } from "../../api/context.ts";
import { answerCsv, csvContent } from "../../api/csv.ts";
import { ApiError, notFound } from "../../api/errors.ts";
import { freshnessQuery, stateFreshness } from "../../api/freshness.ts";
import { answerFile, fileSchema, openFile } from "../../api/published.ts";
import { errors, json } from "../../api/schemas.ts";
import type { Published } from "../../exports/published.ts";
import type { MarketFile } from "./market-file.ts";
import { MARKET_COLUMNS } from "./metrics.ts";
import type { Registry } from "./registry.ts";

const marketsRoute = createRoute({
  method: "get",
  path: "/api/markets",
  summary: "Loop's markets, vaults and series, from R2 alone",
  request: { query: z.object(freshnessQuery) },
  responses: { 200: json("`meta.json`, and `source`", fileSchema), ...errors(400, 503) },
});

const marketRoute = createRoute({
  method: "get",
  path: "/api/markets/{id}",
  summary: "One market's end-of-day figures, from R2 alone",
  request: {
    params: z.object({ id: z.string() }),
    query: z.object({
      format: z.string().optional().meta({ description: "`csv`; anything else is JSON." }),
      ...freshnessQuery,
    }),
  },
  responses: {
    200: { description: "The market's file", content: { ...json("", fileSchema).content, ...csvContent } },
    ...errors(400, 404, 503),
  },
});

async function open(c: ApiContext, name: string): Promise<Published> {
  const published = await openFile(c, name);
  if (!published)
    throw new ApiError(503, "not_published", `${name}.json has not been published yet. The next cycle will.`);
  return published;
}

export function loopRoutes(api: Api, { markets }: Registry): void {
  api.openapi(marketsRoute, async (c) =>
    answerFile(c, await open(c, "meta"), c.req.valid("query").maxLag, { source: "static" }),
  );

  api.openapi(marketRoute, async (c) => {
    const { id } = c.req.valid("param");
    const { format, maxLag } = c.req.valid("query");
    if (!markets.some((market) => market.id === id)) throw notFound(`unknown market ${id}`);
    const published = await open(c, id);
    if (format !== "csv") return answerFile(c, published, maxLag);

    stateFreshness(c, published.entry.mark, maxLag);
    const { daily } = JSON.parse(published.text) as MarketFile;
    return answerCsv(c, `loop-${id}-daily`, ["day", ...MARKET_COLUMNS], daily);
  });
}

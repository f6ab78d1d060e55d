import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { type Config, marketsOf } from "../../config.ts";
import { verifySome } from "../../runtime/verify.ts";
import { isGrid } from "../../sync/grid/series.ts";
import { BEARER } from "../auth.ts";
import type { Api } from "../context.ts";
import { sourceNamed } from "../lookup.ts";
import { errors, json } from "../schemas.ts";

const findingSchema = z.object({
  level: z.enum(["fail", "note"]),
  scope: z.string().meta({ description: "A source or a market" }),
  subject: z.string(),
  message: z.string(),
});

const reportSchema = z.object({
  summary: z.string().meta({ examples: ["4 markets, 146 series"] }),
  findings: z.array(findingSchema).meta({ description: "Those of this request's checks" }),
  done: z.int().meta({ description: "Checks run so far" }),
  total: z.int(),
  next: z.string().nullable().meta({ description: "The `cursor` with which to ask for the rest" }),
});

export type Finding = z.infer<typeof findingSchema>;

export type VerifyReport = z.infer<typeof reportSchema>;

const requestSchema = z.strictObject({
  sources: z.array(z.string()).optional().meta({ description: "By default all" }),
  cursor: z
    .string()
    .regex(/^\d{1,9}\.[1-9]\d{0,2}$/, "expected the `next` of the answer before")
    .optional(),
});

const verifyRoute = createRoute({
  method: "post",
  path: "/admin/verify",
  summary: "Compare the config with the networks, as many checks as one request can afford",
  security: BEARER,
  request: { body: { ...json("Which sources, and from where", requestSchema), required: false } },
  responses: { 200: json("What was found", reportSchema), ...errors(400, 401, 404) },
});

const marketSchema = z.object({
  id: z.string(),
  name: z.string(),
  source: z.string(),
  vaults: z.int(),
  series: z.int(),
});

const marketsRoute = createRoute({
  method: "get",
  path: "/admin/markets",
  summary: "The markets of the config's protocols",
  security: BEARER,
  responses: { 200: json("The markets", z.object({ markets: z.array(marketSchema) })), ...errors(401) },
});

function summaryOf(config: Config, sources: Config["sources"]): string {
  const markets = marketsOf(config).filter(({ source }) => sources.some(({ id }) => id === source)).length;
  const series = sources.filter(isGrid).flatMap((source) => source.series).length;
  const [count, noun] = markets > 0 ? [markets, "market"] : [sources.length, "source"];
  return `${count} ${noun}${count === 1 ? "" : "s"}, ${series} series`;
}

export function verifyRoutes(api: Api, config: Config): void {
  const verifiers = (config.plugins ?? []).flatMap(({ verifier }) => verifier ?? []);

  api.openapi(verifyRoute, async (c) => {
    const { sources: named, cursor } = c.req.valid("json");
    const sources = named?.length ? [...new Set(named)].map((id) => sourceNamed(config.sources, id)) : config.sources;
    const report = await verifySome(c.var.runtime, sources, verifiers, cursor);
    return c.json({ summary: summaryOf(config, sources), ...report }, 200);
  });

  api.openapi(marketsRoute, (c) => c.json({ markets: marketsOf(config) }, 200));
}

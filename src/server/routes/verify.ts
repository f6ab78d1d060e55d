import { createRoute } from "@hono/zod-openapi";
import { sumBy } from "es-toolkit";
import { z } from "zod";
import { verifySome } from "../../runtime/verify.ts";
import { isGrid } from "../../sync/grid/series.ts";
import { BEARER } from "../auth.ts";
import type { Api } from "../context.ts";
import { checkNames, sourceNamed } from "../lookup.ts";
import type { ApiConfig } from "../plugin.ts";
import { postRoute } from "../post-route.ts";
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
  responses: { 200: json("What was found", reportSchema), ...errors(400, 401) },
});

export function verifyRoutes(api: Api, config: ApiConfig): void {
  const verifiers = (config.plugins ?? []).flatMap(({ verifier }) => verifier ?? []);
  const allIds = config.sources.map(({ id }) => id);

  postRoute(api, verifyRoute, requestSchema, async (c, { sources: named, cursor }) => {
    checkNames("sources", named, allIds);
    const ids = named?.length ? [...new Set(named)] : allIds;
    const sources = ids.map((id) => sourceNamed(config.sources, id));
    const report = await verifySome(c.var.runtime, sources, verifiers, cursor);

    const [subjects = `${ids.length} source${ids.length === 1 ? "" : "s"}`] = verifiers.flatMap(
      (one) => one.summary?.(ids) ?? [],
    );
    const seriesCount = sumBy(sources.filter(isGrid), ({ series }) => series.length);
    return c.json({ summary: `${subjects}, ${seriesCount} series`, ...report }, 200);
  });
}

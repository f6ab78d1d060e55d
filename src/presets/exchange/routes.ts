import { createRoute } from "@hono/zod-openapi";
import { eq, getTableColumns } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { mapValues } from "es-toolkit";
import { z } from "zod";
import { nowSeconds } from "../../core/time.ts";
import type { Source } from "../../runtime/source.ts";
import { SourceView } from "../../runtime/source-view.ts";
import { BEARER, requireToken } from "../../server/auth.ts";
import type { Api, ApiContext } from "../../server/context.ts";
import { ApiError } from "../../server/errors.ts";
import { stateFreshness } from "../../server/freshness.ts";
import { listQuery, listSchema, pageOf, readCursor } from "../../server/paging.ts";
import { errors, json } from "../../server/schemas.ts";
import { progress } from "../../store/schema.ts";
import type { TendedState } from "../../sync/stream/chores.ts";
import { keyOf, type Selection, selectPage } from "./listing.ts";
import { LISTS, type List } from "./lists.ts";

function filterSchema({ enumValues }: SQLiteColumn) {
  const one = z.string("expected one value").min(1, "expected a value").max(1_000);
  if (!enumValues) return one.transform((value) => [value]).optional();
  return one
    .transform((values) => [...new Set(values.split(","))])
    .pipe(z.array(z.enum(enumValues)))
    .optional()
    .meta({ description: `One or more of ${enumValues.join(", ")}, with commas between.` });
}

function cellSchema({ enumValues, dataType, notNull }: SQLiteColumn): z.ZodType {
  const others: Record<string, z.ZodType> = { number: z.int(), boolean: z.boolean(), json: z.looseObject({}) };
  const schema = enumValues ? z.enum(enumValues) : (others[dataType] ?? z.string());
  return notNull ? schema : schema.nullable();
}

const pagingSchema = z.strictObject({
  ...listQuery,
  order: z.enum(["desc", "asc"]).default("desc").meta({ description: "By creation; newest first unless `asc`." }),
});

type Query = z.output<typeof pagingSchema> & Record<string, unknown>;

function routeOf({ name, summary, table, filters, extra }: List) {
  const item = z.object({ ...mapValues(getTableColumns(table), cellSchema), ...extra?.shape });
  return createRoute({
    method: "get",
    path: `/v1/exchange/${name}`,
    summary,
    security: BEARER,
    // Strict, or a misspelt `account` would answer with everybody's rows.
    request: { query: pagingSchema.extend(mapValues(filters, filterSchema)) },
    responses: { 200: json("One page", listSchema(item)), ...errors(400, 401, 503) },
  });
}

async function answerList(c: ApiContext, { table, filters, keysOf, extra }: List, source: Source, query: Query) {
  const { runtime } = c.var;
  const { order, limit } = query;
  const given = Object.entries(filters).filter(([name]) => query[name]);
  const selection: Selection = {
    filters: new Map(given.map(([name, column]) => [column, query[name] as string[]])),
    after: readCursor(query.cursor, z.int()),
    order,
    limit,
  };
  // One batch, so that the freshness is that of these very rows.
  const [[stored], found] = await runtime.withSchema((db) =>
    db.batch([
      db.select().from(progress).where(eq(progress.source, source.id)),
      selectPage(db, table, selection, keysOf),
    ]),
  );
  const view = new SourceView(source, stored, runtime.env, runtime.settings, nowSeconds());
  const freshness = stateFreshness(c, view.mark(), query.maxLag);
  c.header("Cache-Control", "private, no-store");
  if ((view.state as TendedState | null)?.rebuilding) {
    throw new ApiError(503, "rebuilding", `The tables of ${source.id} are being rebuilt.`);
  }
  const { rows, next } = pageOf(found, limit, (row) => row[keyOf(table).name]);
  return { items: extra ? rows.map((row) => ({ ...row, ...extra.of(row as never) })) : rows, next, freshness };
}

export function exchangeRoutes(api: Api, sources: Record<List["source"], Source>): void {
  api.use("/v1/exchange/*", requireToken("READ_TOKEN", "ADMIN_TOKEN"));
  for (const list of LISTS) {
    api.openapi(routeOf(list), async (c) => {
      const page = await answerList(c, list, sources[list.source], c.req.valid("query") as unknown as Query);
      return c.json(page as never, 200);
    });
  }
}

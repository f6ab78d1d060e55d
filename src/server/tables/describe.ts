import type { RouteConfig } from "@hono/zod-openapi";
// The tables, as /v1/tables and /openapi.json describe them.
import { mapValues } from "es-toolkit";
import { z } from "zod";
import type { ColumnTypeName } from "../../store/user-tables/column-types.ts";
import { BEARER } from "../auth.ts";
import { csvContent } from "../csv.ts";
import { dataJson, dataRoute } from "../data-route.ts";
import { PAGING_ADVICE, pageSchema } from "../paging.ts";
import { errors } from "../schemas.ts";
import { controls, filterParameters } from "./query.ts";
import { isPrivate, type ServedTable } from "./served.ts";

const VALUE_SCHEMAS: Record<ColumnTypeName, z.ZodType> = {
  text: z.string(),
  integer: z.int(),
  real: z.number(),
  boolean: z.boolean(),
  hex: z.string().regex(/^0x[0-9a-f]*$/),
  bigint: z.string().regex(/^-?\d+$/),
  json: z.unknown(),
};

const FILTERS = {
  single: z.string().optional(),
  list: z.string().optional().meta({ description: "Values with commas between." }),
  unindexed: z.string().optional().meta({ description: "Refused until the column has an index." }),
};

export const tableSchema = z.object({
  name: z.string(),
  sources: z.array(z.string()),
  columns: z.array(z.object({ name: z.string(), type: z.string(), notNull: z.boolean() })),
  primaryKey: z.array(z.string()),
  indexes: z.array(z.array(z.string())),
});

export function summarize({ name, parts, columns, key, indexes, isShared }: ServedTable): z.infer<typeof tableSchema> {
  return {
    name,
    sources: parts.map(({ source }) => source.id),
    columns: [
      ...Object.entries(columns).map(([field, { type, notNull }]) => ({ name: field, type, notNull })),
      ...(isShared ? [{ name: "source", type: "text", notNull: true }] : []),
    ],
    primaryKey: isShared ? [...key, "source"] : key,
    indexes,
  };
}

export function describeRoute(table: ServedTable): RouteConfig {
  const { name, columns, key, indexes, isShared } = table;
  const indexed = [...key, ...indexes.flat()];
  const filters = filterParameters(table).map(({ name, field, operator }) => {
    if (columns[field] && !indexed.includes(field)) return [name, FILTERS.unindexed];
    return [name, operator === "in" ? FILTERS.list : FILTERS.single];
  });
  const item = z.object({
    ...mapValues(columns, ({ type, notNull }) => (notNull ? VALUE_SCHEMAS[type] : VALUE_SCHEMAS[type].nullable())),
    ...(isShared && { source: z.string() }),
  });
  const block = z
    .int()
    .nullable()
    .meta({ description: "The rows are as of this. Null for a table of several sources." });
  const page = dataJson("One page", pageSchema(item).extend({ block }));
  const { middleware: _, ...route } = dataRoute({
    path: `/v1/tables/${name}`,
    summary: `The rows of ${name}`,
    description: PAGING_ADVICE,
    ...(isPrivate(table) && { security: BEARER }),
    request: { query: controls.extend(Object.fromEntries(filters)) },
    responses: {
      200: { ...page, content: { ...page.content, ...csvContent } },
      ...(isPrivate(table) && errors(401)),
    },
  }) as Parameters<typeof dataRoute>[0] & { method: "get" };
  return route;
}

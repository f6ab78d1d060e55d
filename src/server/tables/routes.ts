import { createRoute } from "@hono/zod-openapi";
import { mapValues } from "es-toolkit";
import { z } from "zod";
import { toJson } from "../../core/json.ts";
import { suggest } from "../../core/nearest.ts";
import type { Source } from "../../runtime/source.ts";
import type { Api, ApiContext } from "../context.ts";
import { answerCsv } from "../csv.ts";
import { allowCaching, simulatedField } from "../data-route.ts";
import { notFound } from "../errors.ts";
import { json } from "../schemas.ts";
import { describeRoute, summarize, tableSchema } from "./describe.ts";
import { readQuery } from "./query.ts";
import { readTable } from "./read.ts";
import { type ServedTable, servedTables } from "./served.ts";

const listRoute = createRoute({
  method: "get",
  path: "/v1/tables",
  summary: "The tables that handlers write, with their columns. Those of private sources need the token.",
  responses: { 200: json("The tables", z.object({ tables: z.array(tableSchema), ...simulatedField })) },
});

async function answerPage(c: ApiContext, table: ServedTable): Promise<Response> {
  const given = new URL(c.req.url).searchParams;
  const query = readQuery(table, given);
  const page = await readTable(c, table, query);
  if (page.next) {
    given.set("cursor", page.next);
    c.header("Link", `<?${given}>; rel="next"`);
  }
  if (query.format === "json") return c.body(toJson(page), 200, { "Content-Type": "application/json" });

  const isJson = (field: string) => table.columns[field]?.type === "json";
  const rows = page.items.map((item) =>
    mapValues(item, (value, field) => (value !== null && isJson(field) ? toJson(value) : value)),
  );
  return answerCsv(c, table.name, [...Object.keys(table.columns), ...(table.isShared ? ["source"] : [])], rows);
}

/** Without a token, not even the name and columns of such a table are told. */
const isHidden = ({ parts }: ServedTable): boolean => parts.every(({ source }) => source.private);

export const hiddenTablePaths = (sources: readonly Source[]): string[] =>
  servedTables(sources)
    .filter(isHidden)
    .map(({ name }) => `/v1/tables/${name}`);

export function tableRoutes(api: Api, sources: readonly Source[]): void {
  const tables = servedTables(sources);
  const visible = (c: ApiContext) => tables.filter((table) => c.var.hasToken || !isHidden(table));
  api.openapi(listRoute, (c) => c.json({ tables: visible(c).map(summarize) }, 200));

  for (const table of tables) {
    api.openAPIRegistry.registerPath(describeRoute(table));
    api.get(`/v1/tables/${table.name}`, allowCaching, (c) => answerPage(c, table));
  }
  api.get("/v1/tables/:name", (c) => {
    const name = c.req.param("name").slice(0, 100);
    const names = visible(c).map((table) => table.name);
    throw notFound(`There is no table ${name}. ${suggest(name, names)}`);
  });
}

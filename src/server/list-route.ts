import { mapValues, omitBy, pickBy } from "es-toolkit";
import { z } from "zod";
import { ConfigError } from "../core/errors.ts";
import type { Source } from "../runtime/source.ts";
import { chooseIndex } from "../store/page.ts";
import type { List } from "../sync/stream/list.ts";
import { BEARER } from "./auth.ts";
import type { Api } from "./context.ts";
import { dataJson, dataRoute } from "./data-route.ts";
import { PAGING_ADVICE, pageQuery, pageSchema } from "./paging.ts";
import { type ListParameters, readList, sortColumns } from "./read-list.ts";
import { errors } from "./schemas.ts";

/** A list that could scan its whole table is refused when the Worker starts, and not at some later request. */
function checkIndexes(list: List): void {
  const { table, order, allValues, path } = list;
  const page = { table, order, allValues, sort: sortColumns(list), limit: 1, maxScanned: 1 };
  for (const [name, { column }] of Object.entries(list.filters)) {
    if (chooseIndex({ ...page, filters: new Map([[column, []]]) })) continue;
    const columns = [column, ...page.sort.slice(0, -1)].map(({ name }) => name).join(", ");
    throw new ConfigError(`No index serves the filter ${name} of ${path}: add one on (${columns}).`);
  }
}

function describeList(list: List, source: Source) {
  const { path, summary, range, order } = list;
  const schemas = mapValues(list.filters, ({ schema }) => schema);
  const isInPath = (_: unknown, name: PropertyKey) => path.includes(`{${String(name)}}`);
  const orderSchema = z.enum(["desc", "asc"]).default(order);
  const query = pageQuery.extend({
    ...omitBy(schemas, isInPath),
    ...(range && Object.fromEntries([range.from, range.to])),
    ...(list.reversible && { order: orderSchema.meta({ description: "By creation." }) }),
  });
  return dataRoute({
    path,
    summary,
    description: PAGING_ADVICE,
    ...(source.private && { security: BEARER }),
    request: { params: z.object(pickBy(schemas, isInPath) as z.ZodRawShape), query },
    responses: {
      200: dataJson("One page", pageSchema(list.item)),
      ...(source.private && errors(401)),
      ...(path.includes("{") && errors(404)),
    },
  });
}

export function listRoute(api: Api, list: List, source: Source): void {
  checkIndexes(list);
  api.openapi(describeList(list, source), async (c) => {
    const parameters = { ...c.req.valid("query"), ...c.req.valid("param") } as ListParameters;
    return c.json(await readList(c, list, source, parameters), 200);
  });
}

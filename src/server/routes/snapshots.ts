import { z } from "zod";
import { floorTo, isoTime, NEVER } from "../../core/time.ts";
import { GridView } from "../../sync/grid/grid-view.ts";
import { isValue, rawOf, reasonOf, STATUSES, statusOf } from "../../sync/grid/reading.ts";
import type { GridSource } from "../../sync/grid/series.ts";
import type { Api } from "../context.ts";
import { dataJson, dataRoute } from "../data-route.ts";
import { ApiError, notFound } from "../errors.ts";
import { sourceNamed } from "../lookup.ts";
import { decimal, errors, time, timeParameter } from "../schemas.ts";

const snapshotSchema = z.object({
  ts: time,
  block: z.int(),
  blockTime: time,
  values: z.record(z.string(), decimal.nullable()).meta({ description: "Raw integers by series id" }),
  failures: z
    .record(z.string(), z.object({ status: z.enum(STATUSES), reason: z.string().nullable() }))
    .meta({ description: "Why a call that was made gave no value" }),
});

const route = dataRoute({
  path: "/v1/snapshots/{source}",
  summary: "Every series of a source at one grid point",
  request: {
    params: z.object({ source: z.string() }),
    query: z.object({
      at: timeParameter("The grid point at or before this; by default the newest."),
    }),
  },
  responses: { 200: dataJson("The snapshot", snapshotSchema), ...errors(404) },
});

export function snapshotRoutes(api: Api, sources: readonly GridSource[]): void {
  api.openapi(route, async (c) => {
    const source = sourceNamed(sources, c.req.valid("param").source);
    const { at = NEVER } = c.req.valid("query");
    const { runtime, reads } = c.var;
    const view = await reads.view(source);
    const grid = new GridView(runtime.db, view);

    const asked = floorTo(at, source.interval);
    const point = await grid.table.newest(Math.min(NEVER, asked + 1));
    const mark = grid.mark({ times: [point?.ts ?? 0, asked + 1] });
    reads.setMark(view, mark);

    // Past the newest point, that point is the answer and its lag says the rest. In a hole, an older one is not.
    const newestStored = grid.syncStatus().coverage.stored.at(-1)?.[1] ?? 0;
    if (!point || (point.ts < asked && asked < newestStored)) {
      if (mark.complete) throw notFound(`${source.id} has no grid point at ${isoTime(asked)}.`);
      const which = at === NEVER ? `No point of ${source.id} has` : `The point at ${isoTime(asked)} has not`;
      throw new ApiError(404, "not_indexed", `${which} been read yet. /v1/coverage lists what is missing.`);
    }

    const readings = source.series.map((series) => [series.id, grid.readingAt(point, series)] as const);
    const failures = readings.flatMap(([id, reading]) =>
      reading && !isValue(reading) ? [[id, { status: statusOf(reading), reason: reasonOf(reading) }]] : [],
    );
    return c.json(
      {
        ts: isoTime(point.ts),
        block: point.block,
        blockTime: isoTime(point.blockTime),
        values: Object.fromEntries(readings.map(([id, reading]) => [id, rawOf(reading)])),
        failures: Object.fromEntries(failures),
      },
      200,
    );
  });
}

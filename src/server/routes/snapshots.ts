import { z } from "zod";
import { between, contains, union } from "../../core/ranges.ts";
import { floorTo, instant, isoTime, NEVER } from "../../core/time.ts";
import type { Source } from "../../runtime/source.ts";
import { GridView } from "../../sync/grid/grid-view.ts";
import type { Point } from "../../sync/grid/point-table.ts";
import { isValue, rawOf, reasonOf, STATUSES, statusOf } from "../../sync/grid/reading.ts";
import { type GridSource, isGrid } from "../../sync/grid/series.ts";
import { type AnySeries, hasSums, isShownWith, type SummingSource } from "../../sync/series/model.ts";
import type { SeriesReader } from "../../sync/series/reader.ts";
import { rawText, valueText } from "../../sync/series/values.ts";
import type { Api, ApiContext } from "../context.ts";
import { dataJson, dataRoute } from "../data-route.ts";
import { ApiError, badParameter, notFound } from "../errors.ts";
import { sourceNamed } from "../lookup.ts";
import { deriveFromBlock, type ReadingOf, readLatest } from "../read-latest.ts";
import { decimal, errors, time } from "../schemas.ts";

const snapshotSchema = z.object({
  ts: time,
  block: z.int().nullable().meta({ description: "Null for sums of events" }),
  blockTime: time.nullable(),
  final: z
    .boolean()
    .meta({ description: "False where a reorg may yet change the values: for `at=latest`, and for sums of events" }),
  values: z.record(z.string(), decimal.nullable()).meta({ description: "Raw integers by series id" }),
  failures: z
    .record(z.string(), z.object({ status: z.enum(STATUSES), reason: z.string().nullable() }))
    .meta({ description: "Why a call that was made gave no value" }),
  derived: z
    .record(z.string(), decimal.nullable())
    .optional()
    .meta({ description: "In whole units, the derived series that draw on this source" }),
});

const route = dataRoute({
  path: "/v1/snapshots/{source}",
  summary: "Every series of a source at one grid point, or at the chain's head",
  request: {
    params: z.object({ source: z.string() }),
    query: z.object({
      at: z
        .union([z.literal("latest"), instant], 'expected "latest", an ISO date or date-time, or Unix time')
        .optional()
        .meta({
          description: "The grid point at or before this time; by default the newest. `latest` reads the head.",
        }),
    }),
  },
  responses: { 200: dataJson("The snapshot", snapshotSchema), ...errors(404) },
});

type Snapshot = Omit<z.infer<typeof snapshotSchema>, "ts" | "final"> & { ts: number };

function absent(source: Source, at: number, asked: number, isComplete: boolean): ApiError {
  if (isComplete) return notFound(`${source.id} has no grid point at ${isoTime(asked)}.`);
  const which = at === NEVER ? `No point of ${source.id} has` : `The point at ${isoTime(asked)} has not`;
  return new ApiError(404, "not_indexed", `${which} been read yet. /v1/coverage lists what is missing.`);
}

/** A grid's row has all its series, and their block. */
async function sampledAt(c: ApiContext, source: GridSource, at: number): Promise<Snapshot> {
  const { runtime, reads } = c.var;
  const view = await reads.view(source);
  const grid = new GridView(runtime.db, view);

  const asked = floorTo(at, source.interval);
  const point = await grid.table.newest(Math.min(NEVER, asked + 1));
  const mark = grid.mark({ times: [point?.ts ?? 0, asked + 1] });
  reads.setMark(view, mark);

  // Past the newest point, that point is the answer and its lag says the rest. In a hole, an older one is not.
  const newestStored = grid.syncStatus().coverage.stored.at(-1)?.[1] ?? 0;
  if (!point || (point.ts < asked && asked < newestStored)) throw absent(source, at, asked, mark.complete);

  return describeBlock(source, point, (series) => grid.readingAt(point, series));
}

function describeBlock(
  source: GridSource,
  point: Pick<Point, "ts" | "block" | "blockTime">,
  readingOf: ReadingOf,
): Snapshot {
  const readings = source.series.map((series) => [series.id, readingOf(series)] as const);
  const failures = readings.flatMap(([id, reading]) =>
    reading && !isValue(reading) ? [[id, { status: statusOf(reading), reason: reasonOf(reading) }]] : [],
  );
  return {
    ts: point.ts,
    block: point.block,
    blockTime: isoTime(point.blockTime),
    values: Object.fromEntries(readings.map(([id, reading]) => [id, rawOf(reading)])),
    failures: Object.fromEntries(failures),
  };
}

/** Each series' point at or before the time, on its own grid. */
async function readingsAt(reader: SeriesReader, series: readonly AnySeries[], ts: number) {
  const columns = await reader.read(series, ({ interval }) => between(floorTo(ts, interval), ts + 1));
  return series.map((one, index) => ({ one, reading: columns[index]?.[0]?.reading }));
}

async function summedAt(c: ApiContext, source: SummingSource, at: number): Promise<Snapshot> {
  const series = [...c.var.series.values()].filter((one) => one.source === source.id);
  const { interval } = source.sums;
  const asked = floorTo(at, interval);
  const reader = await c.var.reads.series(series, [at === NEVER ? 0 : asked, asked + 1]);
  const stored = union(series.flatMap((one) => reader.coverage(one).stored));
  const ts = Math.min(asked, (stored.at(-1)?.[1] ?? 0) - interval);
  if (!contains(stored, ts)) throw absent(source, at, asked, c.var.reads.mark?.complete ?? false);
  const values = (await readingsAt(reader, series, ts)).map(({ one, reading }) => [one.id, rawText(reading)]);
  return { ts, block: null, blockTime: null, values: Object.fromEntries(values), failures: {} };
}

function derivedOf(c: ApiContext, source: Source): AnySeries[] {
  return [...c.var.series.values()].filter((one) => one.kind === "derived" && isShownWith(one, source));
}

async function derivedAt(c: ApiContext, source: Source, ts: number): Promise<Snapshot["derived"]> {
  const series = derivedOf(c, source);
  if (series.length === 0) return undefined;
  const readings = await readingsAt(await c.var.reads.series(series, [ts, ts + 1]), series, ts);
  return Object.fromEntries(readings.map(({ one, reading }) => [one.id, valueText(reading, one)]));
}

async function atHead(c: ApiContext, source: Source): Promise<Snapshot> {
  if (!isGrid(source) || !source.openHead)
    throw badParameter("at", `${source.id} samples no state, so expected a time`);
  const { block, blockTime, readingOf } = await readLatest(c, source);
  const series = derivedOf(c, source);
  const derived = deriveFromBlock(series, source, readingOf).map(({ one, reading }) => [
    one.id,
    valueText(reading, one),
  ]);
  return {
    ...describeBlock(source, { ts: blockTime, block, blockTime }, readingOf),
    derived: series.length > 0 ? Object.fromEntries(derived) : undefined,
  };
}

async function storedAt(c: ApiContext, source: GridSource | SummingSource, at: number): Promise<Snapshot> {
  const snapshot = await (isGrid(source) ? sampledAt(c, source, at) : summedAt(c, source, at));
  return { ...snapshot, derived: await derivedAt(c, source, snapshot.ts) };
}

export function snapshotRoutes(api: Api, sources: readonly Source[]): void {
  const withSeries = sources.filter((source) => isGrid(source) || hasSums(source));
  api.openapi(route, async (c) => {
    const known = withSeries.filter((source) => !source.private || c.var.hasToken);
    const source = sourceNamed(known, c.req.valid("param").source);
    const { at = NEVER } = c.req.valid("query");
    const snapshot = await (at === "latest" ? atHead(c, source) : storedAt(c, source, at));
    return c.json({ ...snapshot, ts: isoTime(snapshot.ts), final: at !== "latest" && isGrid(source) }, 200);
  });
}

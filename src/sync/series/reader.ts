import { memoize, sumBy, uniq } from "es-toolkit";
import { type Mark, worstMark } from "../../core/freshness.ts";
import { between, intersect, type Range, type Ranges, union } from "../../core/ranges.ts";
import { NEVER } from "../../core/time.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Coverage } from "../../runtime/source.ts";
import type { SourceView } from "../../runtime/source-view.ts";
import type { LoggedCommit } from "../../store/commit-log.ts";
import { countPoints, pointsWithin } from "../grid/grid.ts";
import { GridView } from "../grid/grid-view.ts";
import type { ColumnReader } from "../grid/segments/column-reader.ts";
import { derivedCoverage, evaluate, inputTimes, seriesChanges } from "./evaluate.ts";
import { type FormulaHost, formulaVersion } from "./formula-version.ts";
import { type AnySeries, hasSums, type Sample, type SeriesStorage, type StoredSeries } from "./model.ts";
import { SampledStorage } from "./sampled.ts";
import { samplesWithin } from "./samples.ts";

/** From `readLog`: by source number. Anything may have changed in a source that is left out. */
export type Commits = ReadonlyMap<number, readonly Pick<LoggedCommit, "ranges" | "calls">[]>;

/** The same times for every series, or each one's own. */
export type Times = Ranges | ((series: AnySeries) => Ranges);

/** Some points of each series. */
type Part = (readonly Sample[])[];

interface Plan {
  /** The stored points of each series that were asked for. */
  asked: Ranges[];
  /** Those, and the points of inputs that they are made from. */
  needed: Map<AnySeries, Ranges>;
  /** A source's series are read together, at all the times that any of them is needed. */
  bySource: { source: string; own: StoredSeries[]; times: Ranges }[];
  cost: number;
}

/** Some 10 MB. */
const MAX_SAMPLES_AT_ONCE = 100_000;

/** The series and all that they are made from, each once, and each after its inputs. */
export function withInputs(series: readonly AnySeries[]): AnySeries[] {
  const found = new Set<AnySeries>();
  const visit = (one: AnySeries): void => {
    if (found.has(one)) return;
    if (one.kind === "derived") for (const input of one.inputs) visit(input.series);
    found.add(one);
  };
  series.forEach(visit);
  return [...found];
}

/**
 * Reads series of any kind, as of one reading of their sources' progress. It checks no token: see `isPublic`.
 *
 * @example
 * const reader = new SeriesReader(runtime, await runtime.views());
 * const [tvl, volume] = await reader.read([catalogue.get("tvl"), catalogue.get("volume")], between(from, until));
 */
export class SeriesReader {
  readonly #runtime: Runtime;
  readonly #columns: ColumnReader | undefined;
  readonly #views: Map<string, SourceView>;

  /** Without `columns`, sampled series are read from the database alone. */
  constructor(runtime: Runtime, views: readonly SourceView[], columns?: ColumnReader) {
    this.#columns = columns;
    this.#runtime = runtime;
    this.#views = new Map(views.map((view) => [view.source.id, view]));
  }

  #view(source: string): SourceView {
    return this.#views.get(source) as SourceView;
  }

  readonly #storage = memoize((source: string): SeriesStorage => {
    const { db } = this.#runtime;
    const view = this.#view(source);
    return hasSums(view.source)
      ? view.source.sums.open(db, view)
      : new SampledStorage(new GridView(db, view), this.#columns);
  });

  /** The times of the points that are due: stored, missing or given up on. */
  readonly coverage: (series: AnySeries) => Coverage = memoize((series: AnySeries) => {
    if (series.kind !== "derived") return this.#storage(series.source).status(series).coverage;
    return derivedCoverage(
      series,
      series.inputs.map((input) => this.coverage(input.series)),
    );
  });

  /** Its `complete` speaks of `times`, by default all. A derived series has the worst mark of its inputs. */
  mark(series: AnySeries, times: Range = [0, NEVER]): Mark {
    const needed = new Map([[series, times]]);
    const marks: Mark[] = [];
    for (const one of withInputs([series]).toReversed()) {
      const [from, to] = needed.get(one) as Range;
      if (one.kind !== "derived") {
        marks.push(this.#view(one.source).mark(this.#storage(one.source).status(one, [from, to])));
        continue;
      }
      for (const { series: input, ago } of one.inputs) {
        const [first, end] = needed.get(input) ?? [NEVER, 0];
        needed.set(input, [Math.min(first, from - ago), Math.max(end, to - ago)]);
      }
    }
    const mark = worstMark(marks);
    if (series.kind !== "derived") return mark;
    // A sum that is added up over a longer interval can have a hole after `times`.
    const { missing, lost } = this.coverage(series);
    const holes = intersect(union(missing, lost), pointsWithin([times], series.interval));
    return { ...mark, complete: mark.complete && holes.length === 0 };
  }

  /** For each series, its stored points within `times`, oldest first. */
  async read(series: readonly AnySeries[], times: Times): Promise<Sample[][]> {
    const parts: Part[] = [];
    for await (const part of this.scan(series, times)) parts.push(part);
    return series.map((_, index) => ([] as Sample[]).concat(...parts.map((part) => part[index] ?? [])));
  }

  /** As `read`, in parts that follow one another in time. Each fits in memory together with its inputs. */
  async *scan(series: readonly AnySeries[], times: Times): AsyncGenerator<Part> {
    const plan = this.#plan(series, times);
    const all = plan.cost > MAX_SAMPLES_AT_ONCE ? union(...plan.asked) : [];
    const [from, until] = [all[0]?.[0] ?? 0, all.at(-1)?.[1] ?? 0];
    if (until - from < 2 * Math.max(...new Set(series.map(({ interval }) => interval)))) {
      yield await this.#carryOut(series, plan);
      return;
    }
    const middle = Math.floor((from + until) / 2);
    const asked = new Map(series.map((one, index) => [one, plan.asked[index] ?? []]));
    for (const half of [between(from, middle), between(middle, until)]) {
      yield* this.scan(series, (one) => intersect(asked.get(one) ?? [], half));
    }
  }

  async #carryOut(series: readonly AnySeries[], { asked, needed, bySource }: Plan): Promise<Part> {
    const samples = new Map<AnySeries, Sample[]>();
    await Promise.all(
      bySource.map(async ({ source, own, times }) => {
        const columns = await this.#storage(source).read(own, times);
        for (const [index, one] of own.entries()) samples.set(one, columns[index] ?? []);
      }),
    );
    for (const one of withInputs(series)) {
      if (one.kind !== "derived") continue;
      const inputs = one.inputs.map((input) => samples.get(input.series) ?? []);
      samples.set(one, evaluate(one, needed.get(one) ?? [], inputs));
    }
    return series.map((one, index) => samplesWithin(samples.get(one) ?? [], asked[index] ?? []));
  }

  /** How many points `read` would go through, those of inputs included. */
  cost(series: readonly AnySeries[], times: Times): number {
    return this.#plan(series, times).cost;
  }

  #plan(series: readonly AnySeries[], times: Times): Plan {
    const asked = series.map((one) => {
      const points = pointsWithin(typeof times === "function" ? times(one) : times, one.interval);
      return intersect(points, this.coverage(one).stored);
    });
    const needed = new Map(series.map((one, index) => [one, asked[index] ?? []]));
    const stored: StoredSeries[] = [];
    for (const one of withInputs(series).toReversed()) {
      const own = needed.get(one) ?? [];
      if (own.length === 0) continue;
      if (one.kind !== "derived") {
        stored.push(one);
        continue;
      }
      for (const input of one.inputs) {
        needed.set(input.series, union(needed.get(input.series) ?? [], inputTimes(one, input, own)));
      }
    }
    const bySource = [...Map.groupBy(stored, ({ source }) => source)].map(([source, own]) => {
      return { source, own, times: union(own.flatMap((one) => needed.get(one) ?? [])) };
    });
    const computed = sumBy([...needed], ([one, own]) => (one.kind === "derived" ? countPoints(own, one.interval) : 0));
    const read = sumBy(bySource, ({ own, times }) => own.length * countPoints(times, own[0]?.interval ?? 1));
    return { asked, needed, bySource, cost: computed + read };
  }

  /** JSON that is the same only while the series' points are, under one config. Null if that cannot be told. */
  version(series: readonly AnySeries[]): unknown[] | null {
    const all = withInputs(series);
    const rows = uniq(all.flatMap(({ sources }) => sources)).map(({ id }) => this.#view(id).rowsVersion);
    // Coverage moves with the clock too.
    return rows.includes(null) ? null : [rows, all.map((one) => this.coverage(one))];
  }

  /** Gives the times at which the commits have changed a series. The views must have been read after the commits. */
  changes(commits: Commits): (series: AnySeries) => Ranges {
    // Most commits of a source are about the same calls.
    const grouped = memoize((source: string) => {
      const own = commits.get(this.#view(source).progress?.number ?? 0) ?? [{ calls: null, ranges: between(0, NEVER) }];
      return [...Map.groupBy(own, ({ calls }) => calls)].map(([calls, same]) => ({
        calls: calls && new Set(calls),
        ranges: union(same.flatMap(({ ranges }) => ranges)),
      }));
    });
    const ofStored = ({ source, key }: StoredSeries) =>
      grouped(source).flatMap(({ calls, ranges }) => (!calls || calls.has(key) ? ranges : []));
    return (series) => seriesChanges(series, ofStored);
  }

  /** JSON of all else that the points depend on, formulas included. When it changes, any point may have. */
  async recipe(series: AnySeries, memory: FormulaHost["memory"]): Promise<unknown[]> {
    const parts: unknown[] = [];
    for (const one of withInputs([series])) {
      if (one.kind === "derived") {
        const inputs = one.inputs.map(({ series, ...input }) => [series.id, series.agg, input]);
        parts.push(one.id, inputs, await formulaVersion(one.formula, { env: this.#runtime.env, memory }));
      } else if (one.kind === "events") {
        parts.push(one.decimals, one.interval, this.#storage(one.source).recipe(one));
      } else {
        parts.push(...(this.#storage(one.source).recipe(one) as unknown[]));
      }
    }
    return parts;
  }
}

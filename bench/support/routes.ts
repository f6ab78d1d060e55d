import { combinations, maxBy } from "es-toolkit";
import type { Row } from "./benchmark.ts";
import type { BenchWorker } from "./worker.ts";

interface Parameter {
  name: string;
  in: string;
  schema: { enum?: string[] };
}

interface Description {
  paths: Record<string, { get?: { parameters?: Parameter[] } }>;
}

type Item = Record<string, unknown>;

/** Each choice of a parameter, or else the values that it has on a page, the first item's and the last's. */
function settingsOf({ name, schema }: Parameter, items: readonly Item[]): string[] {
  const seen = [items[0]?.[name], items.at(-1)?.[name]].filter((value) => ["string", "number"].includes(typeof value));
  return [...new Set(schema.enum ?? seen)].map((value) => `${name}=${encodeURIComponent(String(value))}`);
}

/** No filter, each alone, and each pair. */
function queriesOf(parameters: readonly Parameter[], items: readonly Item[]): string[] {
  const settings = parameters.filter((one) => one.in === "query").map((one) => settingsOf(one, items));
  const pairs = combinations(settings, 2).flatMap(([a = [], b = []]) => a.flatMap((x) => b.map((y) => `${x}&${y}`)));
  return ["", ...settings.flat(), ...pairs];
}

/**
 * Tries each route that the API describes under the prefix with each query, and times the slowest, so that no route
 * and no filter goes untimed. `ids` fills in a path's `{id}`, by the segment before it.
 */
export async function slowestQuery(worker: BenchWorker, prefix: RegExp, ids: Item = {}): Promise<Row> {
  const { paths } = await worker.json<Description>("/openapi.json");
  const routes = Object.entries(paths).filter(([route]) => prefix.test(route));
  let queries = 0;
  const slowestOfEach = [];
  for (const [route, { get }] of routes) {
    const path = route.replace(/(\w+)\/\{id\}/, (_, list) => `${list}/${ids[list]}`);
    const { items = [] } = await worker.json<{ items?: Item[] }>(path);
    const trials = [];
    for (const query of queriesOf(get?.parameters ?? [], items)) {
      const url = `${path}?${query}`;
      trials.push({ url, ms: await worker.latency(url, 5) });
    }
    queries += trials.length;
    // A short trial can be an outlier, which must not hide a slower route.
    slowestOfEach.push({ route, ms: await worker.latency(maxBy(trials, ({ ms }) => ms)?.url ?? path) });
  }
  const slowest = maxBy(slowestOfEach, ({ ms }) => ms);
  if (!slowest) throw new Error(`No route matches ${prefix}.`);
  const what = `The slowest of ${queries} queries on ${routes.length} routes, p50: \`${slowest.route}\``;
  return { what, value: slowest.ms, unit: "ms" };
}

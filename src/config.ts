import { sumBy } from "es-toolkit";
import { ConfigError } from "./core/errors.ts";
import { suggest } from "./core/nearest.ts";
import type { ConfigWith, ExportPlugin } from "./exports/plugin.ts";
import type { CycleStep } from "./runtime/cycle.ts";
import type { ApiPlugin } from "./server/plugin.ts";
import { declarationProblems } from "./store/declared.ts";
import { isGrid } from "./sync/grid/series.ts";

/** What a protocol, or a source, adds to the Worker. Only what the config names ends up in the bundle. */
export interface Plugin extends ApiPlugin, ExportPlugin {
  /** Run in each cycle, after indexing and before the files are published. */
  steps?: readonly CycleStep[];
}

export interface Config extends ConfigWith<Plugin> {
  /** Adds Hono routes of your own: see docs/own-route.md. */
  routes?: Plugin["routes"];
}

/** The sources and plugins of a protocol, to use as a config or to spread into one. */
export type Preset = Required<ConfigWith<Plugin>>;

/** More would not fit the memory of the Worker that publishes their files. */
const MAX_SERIES = 20_000;

const OPTIONS = ["sources", "plugins", "routes"];

export const SLUG = /^[a-z0-9][a-z0-9-]{0,47}$/;
export const SLUG_HINT = "expected up to 48 lower-case letters, digits and hyphens";

function* duplicates(entries: readonly (readonly [path: string, id: string])[]): Generator<string> {
  // Ids name files too, and some disks do not tell cases apart.
  for (const [, same] of Map.groupBy(entries, ([, id]) => id.toLowerCase())) {
    for (const [path, id] of same.slice(1)) yield `${path} is "${id}": ${same[0]?.[0]} has that id, so choose another`;
  }
}

function* findProblems(config: Config): Generator<string> {
  for (const key of Object.keys(config)) {
    if (!OPTIONS.includes(key)) yield `The config has no option ${key}. ${suggest(key, OPTIONS)}`;
  }
  if (config.routes !== undefined && typeof config.routes !== "function") {
    yield 'routes is not a function: write routes(app) { app.get("/v1/…", handler); }';
  }
  if (!Array.isArray(config.sources) || config.sources.length === 0) {
    yield "sources is empty: list at least one, such as evm({ … })";
    return;
  }
  for (const [index, source] of config.sources.entries()) {
    if (typeof source?.open !== "function")
      yield `sources[${index}] is not a source: wrap it in a call such as evm({ … })`;
    else if (!SLUG.test(source.id)) yield `sources[${index}].id is ${JSON.stringify(source.id)}: ${SLUG_HINT}`;
  }
  const sources = config.sources.filter((source) => typeof source?.open === "function");
  yield* declarationProblems(sources);
  const seriesCount = sumBy(sources.filter(isGrid), ({ series }) => series.length);
  if (seriesCount > MAX_SERIES) {
    yield `The config has ${seriesCount} series, and the limit is ${MAX_SERIES}: split them between deployments`;
  }
  yield* duplicates(sources.map(({ id }, index) => [`sources[${index}].id`, id]));
  yield* duplicates(
    sources.flatMap((source, index) =>
      isGrid(source)
        ? source.series.map(({ id }, place) => [`sources[${index}].series[${place}].id`, id] as const)
        : [],
    ),
  );
}

/**
 * Checks a config, and throws a `ConfigError` that lists everything wrong with it.
 *
 * @example
 * export default defineConfig({
 *   sources: [evm({ id: "ethereum", chainId: 1, rpcUrlsVar: "ETH_RPC_URLS", series })],
 * });
 */
export function defineConfig(config: Config): Config {
  const problems = [...findProblems(config)];
  if (problems.length > 0) throw new ConfigError(problems.join("\n"));
  return config;
}

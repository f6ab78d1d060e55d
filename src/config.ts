import { attempt, sumBy } from "es-toolkit";
import { ConfigError, messageOf } from "./core/errors.ts";
import { suggest } from "./core/nearest.ts";
import { type AlertConfig, resolveAlerts } from "./exports/alerts/config.ts";
import type { ConfigWith, ExportPlugin } from "./exports/plugin.ts";
import type { CycleStep } from "./runtime/cycle.ts";
import type { RuntimeConfig } from "./runtime/runtime.ts";
import type { ApiPlugin } from "./server/plugin.ts";
import { declarationProblems } from "./store/declared.ts";
import { buildCatalogue, declaredSeries } from "./sync/series/catalogue.ts";
import type { DerivedConfig } from "./sync/series/derived.ts";

/** What a protocol, or a source, adds to the Worker. Only what the config names ends up in the bundle. */
export interface Plugin extends ApiPlugin, ExportPlugin {
  /** Run in each cycle, after indexing and before the files are published. */
  steps?: readonly CycleStep[];
}

export interface Config extends ConfigWith<Plugin>, Pick<RuntimeConfig, "store"> {
  /** Adds Hono routes of your own: see docs/own-route.md. */
  routes?: Plugin["routes"];
  /** Messages to a webhook when a series crosses a threshold: see docs/alerts.md. */
  alerts?: readonly AlertConfig[];
}

/** A config that keeps its literal types, from which `createClient` knows the ids and the tables. */
export interface TypedConfig<Sources extends Config["sources"], DerivedId, Input extends string = string>
  extends Omit<Config, "sources" | "derived"> {
  sources: Sources;
  derived?: readonly (DerivedConfig<Input> & { id: DerivedId })[];
}

/** The sources and plugins of a protocol, to use as a config or to spread into one. */
export type Preset = Required<Pick<ConfigWith<Plugin>, "sources" | "plugins">>;

/** More would not fit the memory of the Worker that publishes their files. */
const MAX_SERIES = 20_000;

const OPTIONS = ["sources", "store", "plugins", "routes", "derived", "alerts"];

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
  if (config.store !== undefined && typeof config.store?.open !== "function") {
    yield 'store is not a store: leave it out for D1, or give one from "tidemark/postgres", such as postgres({ urlVar: "DATABASE_URL" })';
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
  const derived = Array.isArray(config.derived) ? config.derived : [];
  const seriesCount = sumBy(sources, (source) => declaredSeries(source).length) + derived.length;
  if (seriesCount > MAX_SERIES) {
    yield `The config has ${seriesCount} series, and the limit is ${MAX_SERIES}: split them between deployments`;
  }
  yield* duplicates(sources.map(({ id }, index) => [`sources[${index}].id`, id]));
  yield* duplicates([
    ...sources.flatMap((source, index) =>
      declaredSeries(source).map(({ id }, place) => [`sources[${index}].series[${place}].id`, id] as const),
    ),
    ...derived.map((one, index) => [`derived[${index}].id`, String(one?.id)] as const),
  ]);
  if (config.derived === undefined && config.alerts === undefined) return;
  const [error] = attempt(() =>
    resolveAlerts(config.alerts ?? [], buildCatalogue({ sources, derived: config.derived })),
  );
  if (error) yield messageOf(error);
}

/** Drops the sample source of `tidemark init` once there is another. Left without an endpoint, it would fail `/health`. */
function withoutSample<Given extends Pick<Config, "sources">>(config: Given): Given {
  const own = Array.isArray(config.sources) ? config.sources.filter((source) => !source?.isSample) : [];
  return own.length > 0 && own.length < config.sources.length ? { ...config, sources: own } : config;
}

/**
 * Checks a config, and throws a `ConfigError` that lists everything wrong with it.
 *
 * @example
 * export default defineConfig({
 *   sources: [evm({ id: "ethereum", chainId: 1, rpcUrlsVar: "ETH_RPC_URLS", series })],
 * });
 */
export function defineConfig<
  const Sources extends Config["sources"],
  const DerivedId extends string = never,
  Input extends string = string,
>(given: TypedConfig<Sources, DerivedId, Input>): TypedConfig<Sources, DerivedId> {
  const config = withoutSample(given) as TypedConfig<Sources, DerivedId>;
  const problems = [...findProblems(config)];
  if (problems.length > 0) throw new ConfigError(problems.join("\n"));
  return config;
}

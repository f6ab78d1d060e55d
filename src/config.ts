import { sumBy } from "es-toolkit";
import { ConfigError } from "./core/errors.ts";
import { suggest } from "./core/nearest.ts";
import type { DuneLayout } from "./exports/dune/layout.ts";
import type { FileSet } from "./exports/files/file-set.ts";
import type { CycleStep } from "./runtime/cycle.ts";
import type { Source } from "./runtime/source.ts";
import type { Verifier } from "./runtime/verify.ts";
import type { ApiPlugin } from "./server/plugin.ts";
import { type GridSource, isGrid } from "./sync/grid/series.ts";

export interface MarketSummary {
  id: string;
  name: string;
  source: string;
  vaults: number;
  series: number;
}

/** What a protocol, or a source, adds to the Worker. Only what the config names ends up in the bundle. */
export interface Plugin extends ApiPlugin {
  /** Published to R2 with the end-of-day files, in this order. */
  files?: readonly FileSet[];
  /** Run in each cycle, after indexing and before the files are published. */
  steps?: readonly CycleStep[];
  /** The protocol's pages on the dashboard: the name of a preset that has a `dashboard/` folder. */
  page?: string;
  /** What `tidemark registry verify` compares with the network. */
  verifier?: Verifier;
  /** For `tidemark registry show`. */
  markets?: readonly MarketSummary[];
  /** Tables of its own on Dune, for all the public grids, in place of the general two. */
  dune?(sources: readonly GridSource[]): DuneLayout;
}

export interface Config {
  sources: readonly (Source & Plugin)[];
  plugins?: readonly Plugin[];
}

export const pluginsOf = ({ sources, plugins = [] }: Config): Plugin[] => [...sources, ...plugins];

/** The grids whose points anyone may see: in the API, in the files and on Dune. */
export const publicGrids = ({ sources }: Config): GridSource[] =>
  sources.filter((source) => !source.private).filter(isGrid);

export const marketsOf = (config: Config): MarketSummary[] => pluginsOf(config).flatMap(({ markets = [] }) => markets);

/** More would not fit the memory of the Worker that publishes their files. */
const MAX_SERIES = 20_000;

const OPTIONS = ["sources", "plugins"];

export const SLUG = /^[a-z0-9][a-z0-9-]{0,47}$/;
export const SLUG_HINT = "expected up to 48 lower-case letters, digits and hyphens";

function* duplicates(entries: readonly (readonly [path: string, id: string])[]): Generator<string> {
  // Ids name files too, and some disks do not tell cases apart.
  for (const [, same] of Map.groupBy(entries, ([, id]) => id.toLowerCase())) {
    for (const [path, id] of same.slice(1)) yield `${path} is "${id}": ${same[0]?.[0]} has that id, so choose another`;
  }
}

function* problemsOf(config: Config): Generator<string> {
  for (const key of Object.keys(config)) {
    if (!OPTIONS.includes(key)) yield `The config has no option ${key}. ${suggest(key, OPTIONS)}`;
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

export function defineConfig(config: Config): Config {
  const problems = [...problemsOf(config)];
  if (problems.length > 0) throw new ConfigError(problems.join("\n"));
  return config;
}

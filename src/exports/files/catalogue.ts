import { worstMark } from "../../core/freshness.ts";
import { formatDuration, isoTimeOrNull } from "../../core/time.ts";
import { isUserTable } from "../../store/user-tables/table.ts";
import { describeCoverage } from "../../sync/coverage.ts";
import { isGrid } from "../../sync/grid/series.ts";
import { describeAnySeries, publicSeries } from "../../sync/series/catalogue.ts";
import { allPlugins, type ExportConfig } from "../plugin.ts";
import type { FileSet, Views } from "./file-set.ts";
import { seriesFileName } from "./series-files.ts";

/** What a config holds, and which of the dashboard's pages go with it. Private sources are left out. */
export function describeConfig(config: ExportConfig) {
  const sources = config.sources.filter((source) => !source.private);
  return {
    pages: [...new Set(allPlugins(config).flatMap((plugin) => ("page" in plugin ? [String(plugin.page)] : [])))],
    hasTables: config.sources.some(({ tables }) => tables?.some(isUserTable)),
    sources: sources.map((source) => ({
      id: source.id,
      kind: source.kind,
      network: source.identity,
      interval: isGrid(source) ? formatDuration(source.interval) : null,
    })),
    series: publicSeries(config).map((one) => ({ ...describeAnySeries(one), file: `${seriesFileName(one)}.json` })),
  };
}

export type Catalogue = ReturnType<typeof describeConfig>;

function describeSourceCoverage({ sources }: Catalogue, views: Views) {
  return {
    sources: sources.map(({ id }) => {
      const { source, syncStatus } = views.source(id);
      return {
        id,
        through: isoTimeOrNull(syncStatus.through),
        coverage: describeCoverage(source, syncStatus.coverage),
      };
    }),
  };
}

export type CoverageFile = ReturnType<typeof describeSourceCoverage>;

/** `catalogue.json` and `coverage.json`: with these a reader that has no database still knows what there is. */
export function catalogueFiles(config: ExportConfig): FileSet[] {
  const catalogue = describeConfig(config);
  const file = (name: string, content: (views: Views) => object): FileSet => ({
    files: [{ name, mark: (views) => worstMark(catalogue.sources.map(({ id }) => views.source(id).mark())) }],
    sources: [],
    recipe: content,
    build: async (views) => ({ [name]: content(views) }),
  });
  return [file("catalogue", () => catalogue), file("coverage", (views) => describeSourceCoverage(catalogue, views))];
}

import type { Source } from "../runtime/source.ts";
import { type GridSource, isGrid } from "../sync/grid/series.ts";
import type { DerivedConfig } from "../sync/series/derived.ts";
import type { AnySeries } from "../sync/series/model.ts";
import type { DuneLayout } from "./dune/layout.ts";
import type { FileSet } from "./files/file-set.ts";

/** What a source or a plugin adds to the exports. */
export interface ExportPlugin {
  /** Published to R2 with the end-of-day files, in this order. */
  files?: readonly FileSet[];
  /** Its pages on the dashboard, as `catalogue.json` lists them: the name of a preset that has a `dashboard/` folder. */
  page?: string;
  /** Tables of its own on Dune, for all the public series, in place of the general two. */
  dune?(series: readonly AnySeries[]): DuneLayout;
}

/** A config, as seen by a layer that knows only this much of a plugin. */
export interface ConfigWith<Plugin> {
  sources: readonly (Source & Plugin)[];
  plugins?: readonly Plugin[];
  /** Series that are computed from others: see docs/series.md. */
  derived?: readonly DerivedConfig[];
}

export type ExportConfig = ConfigWith<ExportPlugin>;

/** A source can add whatever a plugin can. */
export const allPlugins = <Plugin>({ sources, plugins = [] }: ConfigWith<Plugin>): Plugin[] => [...sources, ...plugins];

/** The grids whose points anyone may see: in the API, in the files and on Dune. */
export const publicGrids = ({ sources }: { sources: readonly Source[] }): GridSource[] =>
  sources.filter((source) => !source.private).filter(isGrid);

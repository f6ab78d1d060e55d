import type { Mark } from "../../core/freshness.ts";
import type { Ranges } from "../../core/ranges.ts";
import type { SourceView } from "../../runtime/source-view.ts";
import type { Database } from "../../store/database.ts";
import type { GridView } from "../../sync/grid/grid-view.ts";
import type { AnySeries } from "../../sync/series/model.ts";
import type { SeriesReader } from "../../sync/series/reader.ts";

/** Published files that are built together, from one read of the database. */
export interface FileSet {
  readonly files: readonly PublishedFile[];
  /** The sources whose commits outdate the files. */
  readonly sources: readonly string[];
  /** Whatever else the files depend on, as JSON or a promise of it. When it changes they are built again from all history. */
  recipe(views: Views): unknown;
  /** The files' contents, by name. A file that is left out stays as it is published. */
  build(context: BuildContext): Promise<Record<string, object>>;
}

export interface PublishedFile {
  /** Served at `/data/<name>.json`. */
  readonly name: string;
  /** Where the file states its freshness, for a format that uses that word for something else. */
  readonly freshnessField?: string;
  readonly layout?: Layout;
  mark(views: Views): Mark;
}

/** For a format that someone else has fixed. By default a file is compact, and its times end in `Z`. */
export interface Layout {
  indent: number;
  utc: string;
}

export interface Views {
  source(id: string): SourceView;
  grid(id: string): GridView;
  series: SeriesReader;
  /** For `FileSet.recipe`: see `SeriesReader.recipe`. */
  recipeOf(series: AnySeries): Promise<unknown>;
}

export interface BuildContext extends Views {
  db: Database;
  /** Whether the set's files are in the bucket, even if they are to be built from all history. */
  isPublished: boolean;
  /** The times whose data has changed since `previous` was built. Everything, when there is no previous. */
  changed(source: string): Ranges;
  /** One of this set's files as last published, or null when it is to be built from all history. */
  previous<Content>(name: string): Promise<Content | null>;
  /** A file of an earlier set, as it will be published. */
  read<Content>(name: string): Promise<Content>;
}

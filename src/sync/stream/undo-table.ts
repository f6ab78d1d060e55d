import { integer, primaryKey, text } from "drizzle-orm/sqlite-core";
import { engineTable, type Row, shared } from "../../store/table.ts";
import type { Checkpoint } from "./state.ts";

/** The changed rows of one table as they were before a commit. A key that has no row in `rows` did not exist. */
export interface TableImages {
  table: string;
  keyFields: readonly string[];
  keys: Row[];
  rows: Row[];
}

/** What it takes to undo each commit that is not final yet. */
export const undoLog = shared(
  engineTable(
    "undo",
    {
      /** The source's number. */
      source: integer().notNull(),
      /** The cursor after the commit. */
      cursor: integer().notNull(),
      part: integer().notNull(),
      before: text({ mode: "json" }).notNull().$type<Checkpoint>(),
      /** A slice of the JSON of the commit's `TableImages`. It is a JSON string, since a cut may split a character. */
      images: text({ mode: "json" }).$type<string>(),
    },
    ({ source, cursor, part }) => [primaryKey({ columns: [source, cursor, part] })],
  ),
  { column: "source", holds: "number" },
);

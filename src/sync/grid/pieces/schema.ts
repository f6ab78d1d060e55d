import { index, integer, primaryKey, sqliteTable, text } from "drizzle-orm/sqlite-core";

/** Where one call's readings lie in a piece's object, in bytes. */
export type Extent = [offset: number, length: number];

/**
 * Names the objects in R2 that hold a copy of settled points. A batch that writes points deletes the rows that speak
 * of them, and a restore takes both back together, so a piece that is listed here is never out of date.
 */
export const pieces = sqliteTable(
  "pieces",
  {
    /** The source's `progress.number`. */
    source: integer().notNull(),
    shelf: text().notNull(),
    from: integer("from_ts").notNull(),
    until: integer("until_ts").notNull(),
    object: text().notNull(),
    /** By call key. */
    columns: text({ mode: "json" }).notNull().$type<Record<string, Extent>>(),
  },
  ({ source, shelf, from, until }) => [
    primaryKey({ columns: [source, shelf, from] }),
    index("pieces_by_end").on(source, until),
  ],
);

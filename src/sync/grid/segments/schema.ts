import { index, integer, primaryKey, sqliteTable, text } from "drizzle-orm/sqlite-core";

/** Where one call's readings lie in a segment's object, in bytes. */
export type Extent = [offset: number, length: number];

/**
 * Names the objects in R2 that hold a copy of settled points. A batch that writes points deletes the rows of the
 * segments that hold them, and a restore takes both tables back together, so a listed segment is never out of date.
 */
export const segments = sqliteTable(
  "pieces",
  {
    /** The source's `progress.number`. */
    source: integer().notNull(),
    resolution: text("shelf").notNull(),
    from: integer("from_ts").notNull(),
    until: integer("until_ts").notNull(),
    object: text().notNull(),
    /** By call key. */
    columns: text({ mode: "json" }).notNull().$type<Record<string, Extent>>(),
  },
  ({ source, resolution, from, until }) => [
    primaryKey({ columns: [source, resolution, from] }),
    index("pieces_by_end").on(source, until),
  ],
);

// Reads the API's lists, which answer `{items, next}` and can be walked only forwards.
import type { WithFreshness } from "../../server/data-route.ts";

export const PAGE_SIZE = 25;
export const MAX_LIMIT = 1_000;

/** A list that is searched row by row, or has grown a lot, is not followed for ever. */
const MAX_REQUESTS = 10;

export interface ListAnswer<Row> {
  items: Row[];
  next: string | null;
  /** The tables whose rows up to a time have been moved to the archive, if the page may lack some. */
  archived?: WithFreshness<object>["archived"];
}

/** Where a page begins, and how many rows lay before it when that was last known. */
export interface Place {
  cursor: string | null;
  offset: number;
}

export const TOP: Place = { cursor: null, offset: 0 };

export type ReadList<Answer> = (cursor: string | null, limit: number) => Promise<Answer>;

/** An answer can be short, or empty, and still have a `next`, so this reads on until it has `size` rows. */
export async function readPage<Answer extends ListAnswer<unknown>>(
  read: ReadList<Answer>,
  { cursor }: Place,
  size = PAGE_SIZE,
): Promise<Answer> {
  let page = await read(cursor, size);
  for (let count = 1; page.next && page.items.length < size && count < MAX_REQUESTS; count++) {
    const more = await read(page.next, size - page.items.length);
    page = { ...page, ...more, items: [...page.items, ...more.items] };
  }
  return page;
}

/**
 * Where the page before the one on screen begins. That was `start`, but rows may have arrived in between, so this
 * looks for the rows on screen and counts back from them. Null if they are not found.
 */
export async function placeBefore<Row>(
  read: ReadList<ListAnswer<Row>>,
  start: Place,
  isOnScreen: (row: Row) => boolean,
): Promise<Place | null> {
  let [place, limit] = [start, PAGE_SIZE + 1];
  for (let count = 0; count < MAX_REQUESTS; count++) {
    const { items, next } = await readPage(read, place, limit);
    const found = items.findIndex(isOnScreen);
    const surplus = (found < 0 ? items.length : found) - PAGE_SIZE;
    if (surplus <= 0) return place;
    if (found < 0 && !next) return null;
    if (found < 0 && limit < MAX_LIMIT) {
      limit = MAX_LIMIT;
      continue;
    }
    // More rows may arrive before this answer, so the next round looks again from where it leads.
    const passed = await readPage(read, place, surplus);
    place = { cursor: passed.next, offset: place.offset + passed.items.length };
    if (found >= 0) limit = PAGE_SIZE + 1;
  }
  return null;
}

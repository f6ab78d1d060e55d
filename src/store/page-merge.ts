// One page from several queries that each give rows in the page's order, such as those of several sources' tables.

export type SortValue = string | number | null;

/** As the database orders them: null, numbers, and then texts by code point, where `<` would go by UTF-16 unit. */
export function compareValues(a: SortValue, b: SortValue): number {
  if (a === b) return 0;
  if (a === null || b === null) return a === null ? -1 : 1;
  if (typeof a !== typeof b) return typeof a === "number" ? -1 : 1;
  if (typeof a === "number" || typeof b === "number") return a < b ? -1 : 1;
  let place = 0;
  while (a[place] === b[place]) place++;
  return (a.codePointAt(place) ?? -1) - (b.codePointAt(place) ?? -1);
}

export function comparePlaces(a: readonly SortValue[], b: readonly SortValue[]): number {
  const first = a.findIndex((value, index) => value !== b[index]);
  return first < 0 ? 0 : compareValues(a[first] ?? null, b[first] ?? null);
}

/** The results of one `pageQueries`. */
export interface Found<Row> {
  rows: readonly Row[];
  lastScanned?: Row;
}

/**
 * The page's rows, and the row that the next page follows, if there may be one.
 *
 * @param compare Negative if `a` comes first in the page. One result needs none.
 */
export function mergePage<Row>(
  results: readonly Found<Row>[],
  limit: number,
  compare: (a: Row, b: Row) => number = () => 0,
): { rows: Row[]; last: Row | undefined; following: Row | undefined } {
  // Past the first row at which a search stopped, some rows may not have been seen.
  const [stop] = results.flatMap(({ lastScanned }) => lastScanned ?? []).sort(compare);
  const found = results.flatMap(({ rows }) => rows).sort(compare);
  const certain = stop ? found.filter((row) => compare(row, stop) <= 0) : found;
  const rows = certain.slice(0, limit);
  return { rows, last: certain.length > limit ? rows.at(-1) : stop, following: certain[limit] };
}

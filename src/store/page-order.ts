// For a reader who may filter and order by any column: which index serves the request, and so in what order rows come.
import { type SQLiteColumn as Column, getTableConfig } from "drizzle-orm/sqlite-core";
import { sortBy, takeWhile, uniq } from "es-toolkit";
import { type PageRequest, tableIndexes } from "./page.ts";

type Asked = Required<Pick<PageRequest, "table" | "filters" | "comparisons">> & { orderBy?: Column };

export type PageOrder = Required<Pick<PageRequest, "index" | "sort">>;

/**
 * The table's indexes must end with its primary key. One of them has to give the order after a seek by some of the
 * filters, and each filter that it leaves must lead an index too. Otherwise `missing` has the columns of one to add.
 */
export function chooseOrder({ table, filters, comparisons, orderBy }: Asked): PageOrder | { missing: Column[] } {
  const key = getTableConfig(table).primaryKeys[0]?.columns ?? [];
  const indexes = [key, ...tableIndexes(table)];
  const compared = uniq(comparisons.map(({ column }) => column));
  const isLeading = (column: Column) => indexes.some(([first]) => first === column);
  const varies = (column: Column) => filters.get(column)?.length !== 1;

  const usable = indexes.flatMap((columns) => {
    const index = takeWhile(columns, (column) => filters.has(column));
    const rest = columns.slice(index.length);
    const isByKey = rest.length === 0;
    const isBounded = compared.includes(rest[0] as Column);
    const givesOrder = !orderBy || orderBy === rest[0] || index.includes(orderBy) || (isByKey && isLeading(orderBy));
    // No index can serve a comparison of one column in the order of another, so the rows are then searched in order.
    const narrows = index.length > 0 || isBounded || (filters.size === 0 && (orderBy || compared.length === 0));
    const left = [...filters.keys(), ...compared].filter((column) => !index.includes(column) && column !== rest[0]);
    if (!givesOrder || !narrows || !left.every(isLeading)) return [];

    const inKeyOrder = columns === key && !orderBy && !isBounded;
    const sort = uniq([...(orderBy ? [orderBy] : []), ...(inKeyOrder ? [] : rest), ...key]).filter(varies);
    return [{ index, sort: sort.length > 0 ? sort : key, rank: [-Number(isByKey), left.length] }];
  });
  const [best] = sortBy(usable, [({ rank }) => rank[0], ({ rank }) => rank[1]]);
  if (best) return { index: best.index, sort: best.sort };

  const last = orderBy ?? compared[0];
  const unserved = compared.find((column) => column !== last && !isLeading(column));
  return { missing: unserved ? [unserved] : uniq([...filters.keys(), ...(last ? [last] : [])]) };
}

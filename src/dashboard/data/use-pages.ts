import { useState } from "preact/hooks";
import { type Query, withQuery } from "../route.ts";
import { type ListAnswer, PAGE_SIZE, type Place, placeBefore, readPage, TOP } from "./pages.ts";
import { type DataOptions, type Get, getter, useLoad } from "./use-data.ts";

export interface ListOptions<Row> extends Pick<DataOptions, "private" | "paused"> {
  /** A route that answers `{items, next}`, such as `v1/lending/activity`. */
  path: string;
  query?: Query;
  /** Tells a row from the others, whatever else of it changes. */
  identify(row: Row): unknown;
}

/**
 * One of the API's lists, a page at a time and kept current. The pages that lead to the one on screen are kept in the
 * browser's history, so that Back and a reload return to it.
 */
export function usePages<Row, Answer extends ListAnswer<Row> = ListAnswer<Row>>(options: ListOptions<Row>) {
  const { path, query, identify } = options;
  const list = withQuery(path, query);
  const trail: Place[] = history.state?.[list] ?? [];
  const place = trail.at(-1) ?? TOP;
  const [move, setMove] = useState<{ list: string; isSeeking?: boolean; remark?: string }>({ list });

  const reader = (get: Get) => (cursor: string | null, limit: number) =>
    get<Answer>(withQuery(path, { ...query, limit, cursor }));
  const data = useLoad(
    `${list} ${place.cursor}`,
    async (get) => ({ ...(await readPage(reader(get), place)), number: Math.ceil(place.offset / PAGE_SIZE) + 1 }),
    { ...options, keep: true },
  );
  const { isSeeking = false, remark } = move.list === list ? move : {};
  // Until its own rows are on screen, a page has no `next` to follow.
  const page = data.outdated || isSeeking ? undefined : data.value;

  function go(places: Place[], remark?: string): void {
    history.replaceState({ ...history.state, [list]: places }, "");
    setMove({ list, remark });
  }

  async function previous(): Promise<void> {
    const [earlier, address] = [trail.slice(0, -1), location.href];
    const start = earlier.at(-1) ?? TOP;
    const onScreen = new Set(page?.items.map(identify));
    if (onScreen.size === 0) return go(earlier);
    setMove({ list, isSeeking: true });
    try {
      const found = await placeBefore(reader(getter(options)), start, (row) => onScreen.has(identify(row)));
      if (location.href !== address) setMove({ list });
      else if (!found) go(earlier, "The list has changed too much to step back by one page.");
      else if (found === start) go(earlier);
      else go([...earlier, found], "Rows have been added before this page.");
    } catch (error) {
      setMove({ list, remark: `The page before was not loaded: ${(error as Error).message}` });
    }
  }

  const cursor = page?.next;
  const isMoving = data.outdated || isSeeking;
  return {
    data: { ...data, outdated: isMoving },
    remark,
    isFirst: trail.length === 0,
    /** Each is undefined where it leads nowhere, and while another move is under way. */
    first: trail.length > 0 && !isMoving ? () => go([]) : undefined,
    previous: trail.length > 0 && !isMoving ? previous : undefined,
    next: cursor ? () => go([...trail, { cursor, offset: place.offset + PAGE_SIZE }]) : undefined,
  };
}

export type Pages<Row> = ReturnType<typeof usePages<Row>>;

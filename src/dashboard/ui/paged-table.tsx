import { useState } from "preact/hooks";
import { type DataOptions, useData } from "../data/use-data.ts";
import { type Query, withQuery } from "../route.ts";
import { Loaded } from "./states.tsx";
import { type Column, Table } from "./table.tsx";

interface PagedTableProps<Row> extends Pick<DataOptions, "private"> {
  label: string;
  /** A route that answers `{items, next}`, such as `v1/lending/activity`. */
  path: string;
  query?: Query;
  columns: readonly Column<Row>[];
  empty?: string;
}

const PAGE_SIZE = 25;

function Pages<Row>({ path, query, private: isPrivate, ...table }: PagedTableProps<Row>) {
  const [cursors, setCursors] = useState<string[]>([]);
  const address = withQuery(path, { limit: PAGE_SIZE, ...query, cursor: cursors.at(-1) });
  const data = useData<{ items: Row[]; next: string | null }>(address, { private: isPrivate, keep: true });
  return (
    <Loaded data={data}>
      {({ items, next }) => (
        <>
          <Table {...table} rows={items} />
          {(next || cursors.length > 0) && (
            <div class="actions pager">
              <span class="note">Page {cursors.length + 1}</span>
              <button
                type="button"
                class="button"
                disabled={cursors.length === 0}
                onClick={() => setCursors(cursors.slice(0, -1))}
              >
                Previous
              </button>
              <button
                type="button"
                class="button"
                disabled={!next}
                onClick={() => next && next !== cursors.at(-1) && setCursors([...cursors, next])}
              >
                Next
              </button>
            </div>
          )}
        </>
      )}
    </Loaded>
  );
}

/** One of the API's lists, a page at a time and kept current. Another query starts from the first page. */
export function PagedTable<Row>(props: PagedTableProps<Row>) {
  return <Pages key={withQuery(props.path, props.query)} {...props} />;
}

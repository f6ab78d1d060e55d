import { type ListOptions, type Pages, usePages } from "../data/use-pages.ts";
import { dateTime } from "../format.ts";
import { Notice } from "./layout.tsx";
import { Loaded } from "./states.tsx";
import { Table, type TableProps } from "./table.tsx";

type Appearance<Row> = Omit<TableProps<Row>, "rows">;

/** It uses `aria-disabled`, since a button with `disabled` would lose the focus whenever a page is loading. */
const PagerButton = ({ label, to }: { label: string; to: (() => void) | undefined }) => (
  <button type="button" class="button" aria-disabled={!to} onClick={to}>
    {label}
  </button>
);

/** The page on screen, and the buttons that turn it. */
export function PageOfRows<Row>({ pages, empty, ...table }: Appearance<Row> & { pages: Pages<Row> }) {
  const { data, remark, isFirst, first, previous, next } = pages;
  const ended = isFirst ? empty : "There are no further rows";
  return (
    <>
      {data.value?.archived?.map(({ table, through }) => (
        <Notice key={table} title="Older rows are in the archive.">
          The database no longer has the rows of {table} up to {dateTime(through)}, so they are not listed here.{" "}
          <a href="archive/manifest.json">See its Parquet files</a>
        </Notice>
      ))}
      <Loaded data={data}>
        {({ items, next }) => (
          <Table {...table} rows={items} empty={next ? "No match so far. Next searches on." : ended} />
        )}
      </Loaded>
      {(!isFirst || data.value?.next) && (
        <div class="actions pager">
          <span class="note" role="status">
            {remark} {data.value && <span>Page {data.value.number}</span>}
          </span>
          <PagerButton label="First" to={first} />
          <PagerButton label="Previous" to={previous} />
          <PagerButton label="Next" to={next} />
        </div>
      )}
    </>
  );
}

function List<Row>(props: Appearance<Row> & ListOptions<Row>) {
  return <PageOfRows {...props} pages={usePages(props)} />;
}

/** One of the API's lists. Its rows are never drawn under the columns of another. */
export function PagedTable<Row>(props: Appearance<Row> & ListOptions<Row>) {
  return <List key={props.path} {...props} />;
}

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { count } from "../format.ts";
import { Empty } from "./states.tsx";

export interface Column<Row> {
  label: string;
  cell(row: Row): ComponentChildren;
  /** Set to the right, so that digits line up. */
  numeric?: boolean;
  /** Prose, which may take several lines. */
  wrap?: boolean;
  /** Makes its heading a button that sorts by it. */
  sort?: { order?: "ascending" | "descending"; toggle(): void };
}

export interface TableProps<Row> {
  /** Names the table to a screen reader. */
  label: string;
  columns: readonly Column<Row>[];
  rows: readonly Row[];
  empty?: string;
  /** How many rows show at first. */
  limit?: number;
  /** On a phone each row is a block of labelled cells. With this it stays a row, and the table scrolls. */
  keepRows?: boolean;
}

const MORE_ROWS = 200;

export function Table<Row>({
  label,
  columns,
  rows,
  empty = "Nothing to show",
  limit = 100,
  keepRows,
}: TableProps<Row>) {
  const [more, setMore] = useState(0);
  if (rows.length === 0) return <Empty title={empty} />;
  const hidden = rows.length - limit - more;
  const classOf = ({ numeric, wrap }: Column<Row>) => (numeric ? "numeric" : wrap ? "wrap" : undefined);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, and so has to be reachable by keyboard
    <section class={keepRows ? "table" : "table stacking"} aria-label={`${label}, as a table`} tabIndex={0}>
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column.label} scope="col" class={classOf(column)} aria-sort={column.sort?.order}>
                {column.sort ? (
                  <button type="button" class="sort" onClick={column.sort.toggle}>
                    {column.label}
                  </button>
                ) : (
                  column.label
                )}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, limit + more).map((row, index) => (
            <tr key={index}>
              {columns.map((column) => (
                <td key={column.label} class={classOf(column)} data-label={column.label}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {hidden > 0 && (
        <button type="button" class="button more" onClick={() => setMore(more + MORE_ROWS)}>
          Show {count(Math.min(hidden, MORE_ROWS))} more
        </button>
      )}
    </section>
  );
}

import { useEffect, useRef, useState } from "preact/hooks";
import { downloadCsv } from "../../data/download.ts";
import { getter } from "../../data/use-data.ts";
import type { ListOptions } from "../../data/use-pages.ts";
import { plural } from "../../format.ts";
import { withQuery } from "../../route.ts";
import { textOf } from "./cells.tsx";
import type { TableSummary } from "./query.ts";
import { type Row, readAll, type TablePage } from "./read-all.ts";

/** Saves every row that the query finds, and not only the page on screen. `report` says how that is going. */
export function useSave({ name, columns }: TableSummary, list: ListOptions<Row>) {
  const { path, query, identify, paused } = list;
  const [state, setState] = useState<{ isSaving?: boolean; report?: string }>({});
  const running = useRef<AbortController>(null);
  function stop(): void {
    running.current?.abort();
    setState({});
  }
  useEffect(() => stop, [withQuery(path, query)]);

  async function save(signal: AbortSignal): Promise<string> {
    const { rows, isCut, report } = await readAll({
      identify,
      onProgress: (rows) => setState({ isSaving: true, report: `Reading for the CSV: ${plural(rows, "row")} so far.` }),
      async read(cursor, limit) {
        const page = await getter(list)<TablePage>(withQuery(path, { ...query, limit, cursor }));
        signal.throwIfAborted();
        return page;
      },
    });
    const asText = (row: Row) =>
      Object.fromEntries(columns.map(({ name, type }) => [name, row[name] === null ? null : textOf(row[name], type)]));
    const names = columns.map((column) => column.name);
    downloadCsv(isCut ? `${name}-first-${rows.length}` : name, names, rows.map(asText));
    return paused ? `${report} The file can be newer than the paused rows on screen.` : report;
  }

  async function start(): Promise<void> {
    running.current = new AbortController();
    const { signal } = running.current;
    const report = await save(signal).catch((error: Error) => `Nothing was saved: ${error.message}`);
    if (!signal.aborted) setState({ report });
  }
  return { ...state, start, stop };
}

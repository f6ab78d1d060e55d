import { useState } from "preact/hooks";
import { usePages } from "../../data/use-pages.ts";
import { listed } from "../../format.ts";
import { setQuery, useRoute } from "../../route.ts";
import { Choice } from "../../ui/controls.tsx";
import { Card } from "../../ui/layout.tsx";
import { PageOfRows } from "../../ui/paged-table.tsx";
import type { Column } from "../../ui/table.tsx";
import { TokenGate } from "../../ui/token-gate.tsx";
import { cellOf, isNumeric } from "./cells.tsx";
import { Filters } from "./filters.tsx";
import type { TableSummary } from "./query.ts";
import { conditionsIn, defaultOrder, sortable } from "./query.ts";
import { describeAge, type Row, type TablePage } from "./read-all.ts";
import { useSave } from "./save.ts";

function sortBy(name: string, order: string | null): Column<Row>["sort"] {
  const isDescending = order === `-${name}`;
  return {
    order: isDescending ? "descending" : order === name ? "ascending" : undefined,
    toggle: () => setQuery({ order: isDescending ? name : `-${name}` }),
  };
}

export function Rows({ table }: { table: TableSummary }) {
  const { name, sources, primaryKey } = table;
  const address = useRoute().query;
  const conditions = conditionsIn(address);
  const order = address.get("order") ?? defaultOrder(table, conditions);
  const path = `v1/tables/${name}`;
  const query = { ...Object.fromEntries(conditions.map(({ parameter, value }) => [parameter, value])), order };

  const [paused, setPaused] = useState(false);
  const identify = (row: Row) => JSON.stringify(primaryKey.map((column) => row[column]));
  const list = { path, query, identify, paused, private: true };
  const pages = usePages<Row, TablePage>(list);
  const saving = useSave(table, list);
  const { value: answer, error } = pages.data;
  // A table that a private source shares with a public one is listed to everyone.
  if (error?.status === 401) return <TokenGate>{null}</TokenGate>;

  const orders = sortable(table, conditions);
  const columns = table.columns.map(
    (column): Column<Row> => ({
      label: column.name,
      numeric: isNumeric(column.type),
      cell: (row) => cellOf(row[column.name], column),
      sort: orders.has(column.name) ? sortBy(column.name, order) : undefined,
    }),
  );
  const noRows = answer?.freshness.complete ? "The table is empty" : "No rows in the part that the database holds";
  return (
    <Card
      title={name}
      note={`From ${listed(sources)}. ${answer ? describeAge(answer) : ""}`}
      actions={
        <>
          <Choice
            label="Updates"
            options={{ live: "Live", paused: "Paused" }}
            value={paused ? "paused" : "live"}
            onChange={(chosen) => setPaused(chosen === "paused")}
          />
          <button type="button" class="button" onClick={saving.isSaving ? saving.stop : saving.start}>
            {saving.isSaving ? "Stop" : "Save CSV"}
          </button>
        </>
      }
    >
      <Filters table={table} conditions={conditions} order={address.get("order")} />
      <p class="note report" role="status">
        {saving.report}
      </p>
      <PageOfRows
        label={name}
        pages={pages}
        columns={columns}
        empty={conditions.length > 0 ? "No row matches" : noRows}
      />
    </Card>
  );
}

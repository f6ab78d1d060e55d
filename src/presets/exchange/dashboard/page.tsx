import { href, setQuery, useRoute } from "../../../dashboard/route.ts";
import { Choice, Filter, Tabs } from "../../../dashboard/ui/controls.tsx";
import { Card, Page, type PageProps } from "../../../dashboard/ui/layout.tsx";
import { PagedTable } from "../../../dashboard/ui/paged-table.tsx";
import { Empty } from "../../../dashboard/ui/states.tsx";
import { TokenGate } from "../../../dashboard/ui/token-gate.tsx";
import { ALL, ENGINE_LISTS, LEDGER_LISTS, type ListView } from "./lists.ts";
import { Summary } from "./summary.tsx";

const LISTS = [...ENGINE_LISTS, ...LEDGER_LISTS];

const typeNamed = (text: string | null) =>
  text && /^[A-Z][a-z ]+$/.test(text) ? text.toLowerCase().replaceAll(" ", "_") : text;

function List({ list }: { list: ListView }) {
  const { query } = useRoute();
  const { name, label, columns, filters, statuses } = list;
  const status = statuses && (query.get("status") ?? Object.keys(statuses)[0]);
  const asked = {
    ...Object.fromEntries(Object.keys(filters).map((filter) => [filter, query.get(filter)])),
    // A type may be typed as it is shown.
    ...("type" in filters && { type: typeNamed(query.get("type")) }),
    status: status === ALL ? null : status,
  };
  const note = ENGINE_LISTS.includes(list)
    ? "From the engine's signed log, newest first."
    : "From the Canton ledger, newest first.";
  return (
    <Card title={label} note={note}>
      <div class="toolbar">
        {statuses && (
          <Choice
            label="Status"
            options={statuses}
            value={status ?? null}
            onChange={(chosen) => setQuery({ status: chosen })}
          />
        )}
        {Object.entries(filters).map(([filter, label]) => (
          <Filter key={filter} label={label} name={filter} />
        ))}
      </div>
      <PagedTable
        label={label}
        path={`v1/exchange/${name}`}
        query={asked}
        identify={({ seq, number }) => number ?? seq}
        columns={columns}
        empty="Nothing matches"
        private
      />
    </Card>
  );
}

export default function Exchange({ path: [name = "orders"] }: PageProps) {
  const { query } = useRoute();
  const list = LISTS.find((one) => one.name === name);
  // An account is followed from one list to the next.
  const kept = { account: query.get("account"), market: query.get("market") };
  const tabs = LISTS.map((one) => ({
    label: one.label,
    href: href(["exchange", one.name], kept),
    current: one === list,
  }));
  return (
    <Page
      title="Exchange"
      note="The matching engine's signed log and the Canton ledger, each checked against the other."
    >
      <TokenGate>
        <Summary />
        <Tabs label="Tables" tabs={tabs} />
        {list ? <List list={list} /> : <Empty title="There is no such table" />}
      </TokenGate>
    </Page>
  );
}

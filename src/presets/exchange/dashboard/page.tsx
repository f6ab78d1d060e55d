import { href, setQuery, useRoute } from "../../../dashboard/route.ts";
import { Choice, Filter, Tabs } from "../../../dashboard/ui/controls.tsx";
import { Card, Page, type PageProps } from "../../../dashboard/ui/layout.tsx";
import { PagedTable } from "../../../dashboard/ui/paged-table.tsx";
import { Empty } from "../../../dashboard/ui/states.tsx";
import { TokenGate } from "../../../dashboard/ui/token-gate.tsx";
import { ALL, ENGINE_LISTS, LEDGER_LISTS, type ListView } from "./lists.ts";
import { Summary } from "./summary.tsx";

const LISTS = [...ENGINE_LISTS, ...LEDGER_LISTS];

const FILTER_LABELS = { account: "Account", market: "Market", type: "Record type" };

function List({ list }: { list: ListView }) {
  const { query } = useRoute();
  const { name, label, columns, filters, statuses } = list;
  const status = statuses && (query.get("status") ?? Object.keys(statuses)[0]);
  const asked = {
    ...Object.fromEntries(filters.map((filter) => [filter, query.get(filter)])),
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
        {filters.map((filter) => (
          <Filter
            key={filter}
            label={FILTER_LABELS[filter]}
            value={query.get(filter) ?? ""}
            onChange={(value) => setQuery({ [filter]: value })}
          />
        ))}
      </div>
      <PagedTable
        label={label}
        path={`v1/exchange/${name}`}
        query={asked}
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

import "./tables.css";
import { useState } from "preact/hooks";
import { useSite } from "../../data/site.ts";
import { credentials } from "../../data/token.ts";
import { useData } from "../../data/use-data.ts";
import { href } from "../../route.ts";
import { Tabs } from "../../ui/controls.tsx";
import { Page, type PageProps } from "../../ui/layout.tsx";
import { Empty, Loaded, NeedsDatabase } from "../../ui/states.tsx";
import { TokenGate } from "../../ui/token-gate.tsx";
import type { TableSummary } from "./query.ts";
import { Rows } from "./rows.tsx";

function Browser({ name }: { name: string | undefined }) {
  const { token } = credentials.use();
  const { status } = useSite();
  const isLocked = !token && status?.sources.some((source) => source.private && source.kind === "stream");
  const [unlocking, setUnlocking] = useState(false);
  // The list is the config's, so no commit changes it.
  const data = useData<{ tables: TableSummary[] }>("v1/tables", { private: true, paused: true });
  return (
    <Loaded data={data}>
      {({ tables }) => {
        const table = tables.find((one) => name === undefined || one.name === name);
        if (isLocked && (unlocking || !table)) return <TokenGate>{null}</TokenGate>;
        const tabs = tables.map((one) => ({
          label: one.name,
          href: href(["tables", one.name]),
          current: one === table,
        }));
        return (
          <>
            <div class="toolbar table-names">
              <Tabs label="Tables" tabs={tabs} />
              {isLocked && (
                <button type="button" class="button" onClick={() => setUnlocking(true)}>
                  Unlock private tables
                </button>
              )}
            </div>
            {table ? (
              <div class="rows">
                <Rows key={table.name} table={table} />
              </div>
            ) : (
              <Empty title={`There is no table ${name ?? ""}`} />
            )}
          </>
        );
      }}
    </Loaded>
  );
}

export default function Tables({ path: [name] }: PageProps) {
  return (
    <Page
      title="Tables"
      note="Every value is exact. The page's URL holds the filters and the order, as the API takes them."
    >
      <NeedsDatabase>
        <Browser name={name} />
      </NeedsDatabase>
    </Page>
  );
}

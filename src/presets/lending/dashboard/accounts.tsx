import { useData } from "../../../dashboard/data/use-data.ts";
import { percent, UNKNOWN } from "../../../dashboard/format.ts";
import { setQuery, useRoute } from "../../../dashboard/route.ts";
import { Filter } from "../../../dashboard/ui/controls.tsx";
import { Card, Tile, Tiles } from "../../../dashboard/ui/layout.tsx";
import { PagedTable } from "../../../dashboard/ui/paged-table.tsx";
import { Loaded } from "../../../dashboard/ui/states.tsx";
import { type Column, Table } from "../../../dashboard/ui/table.tsx";
import type { AccountReport } from "../routes/accounts.ts";
import { AccountLink, Address, healthFactor, MarketLink, tokens, usd } from "./cells.tsx";
import { Activity, Liquidations } from "./history.tsx";

const ACCOUNTS: Column<AccountReport>[] = [
  { label: "Account", cell: ({ id }) => <AccountLink id={id} /> },
  { label: "Owner", cell: ({ owner }) => <Address of={owner} /> },
  { label: "Spoke", cell: ({ spoke }) => spoke ?? UNKNOWN, numeric: true },
  { label: "Mode", cell: ({ mode }) => mode ?? UNKNOWN },
  { label: "Collateral", cell: ({ collateralUsd }) => usd(collateralUsd), numeric: true },
  { label: "Debt", cell: ({ debtUsd }) => usd(debtUsd), numeric: true },
  { label: "Health factor", cell: (row) => healthFactor(row.healthFactor), numeric: true },
];

type Position = AccountReport["debt"][number] & { liquidationThreshold?: number };

const POSITIONS: Column<Position>[] = [
  { label: "Market", cell: ({ market, symbol }) => <MarketLink market={market} symbol={symbol} /> },
  { label: "Side", cell: ({ liquidationThreshold }) => (liquidationThreshold === undefined ? "Debt" : "Supply") },
  { label: "Amount", cell: (row) => tokens(row.amount, row), numeric: true },
  { label: "Threshold", cell: ({ liquidationThreshold: bps }) => percent(bps && bps / 10_000, 0), numeric: true },
];

export function Accounts() {
  const owner = useRoute().query.get("owner") ?? "";
  return (
    <Card title="Open accounts">
      <div class="toolbar">
        <Filter label="Owner" value={owner} onChange={(value) => setQuery({ owner: value })} />
      </div>
      <PagedTable label="Accounts" path="v1/lending/accounts" query={{ owner }} columns={ACCOUNTS} empty="No account" />
    </Card>
  );
}

export function Account({ id }: { id: string }) {
  const data = useData<AccountReport>(`v1/lending/accounts/${encodeURIComponent(id)}`);
  return (
    <Loaded data={data}>
      {(account) => (
        <>
          <Tiles>
            <Tile
              label={`Account #${account.id}`}
              value={account.closed ? "Closed" : "Open"}
              note={<Address of={account.owner} />}
            />
            <Tile label="Health factor" value={healthFactor(account.healthFactor)} note="Liquidatable below 1" />
            <Tile label="Collateral" value={usd(account.collateralUsd)} />
            <Tile label="Debt" value={usd(account.debtUsd)} />
          </Tiles>
          <Card title="Positions" note="With interest up to now.">
            <Table
              label="Positions"
              rows={[...account.supply, ...account.debt]}
              columns={POSITIONS}
              empty="No position"
            />
          </Card>
          <Liquidations query={{ account: id }} />
          <Activity query={{ account: id }} />
        </>
      )}
    </Loaded>
  );
}

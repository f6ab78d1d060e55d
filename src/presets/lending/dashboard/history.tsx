import { count, dateTime, percent } from "../../../dashboard/format.ts";
import type { Query } from "../../../dashboard/route.ts";
import { Card } from "../../../dashboard/ui/layout.tsx";
import { PagedTable } from "../../../dashboard/ui/paged-table.tsx";
import { NeedsDatabase } from "../../../dashboard/ui/states.tsx";
import type { Column } from "../../../dashboard/ui/table.tsx";
import type { ActivityReport, LiquidationReport } from "../routes/activity.ts";
import { AccountLink, Address, Lines, MarketLink, tokens, usd } from "./cells.tsx";

const ACTIVITY: Column<ActivityReport>[] = [
  { label: "Time", cell: ({ at }) => dateTime(at) },
  { label: "Ledger", cell: ({ ledger }) => count(ledger), numeric: true },
  { label: "Kind", cell: ({ kind }) => kind },
  { label: "Account", cell: ({ account }) => <AccountLink id={account} /> },
  { label: "Market", cell: ({ market, symbol }) => <MarketLink market={market} symbol={symbol} /> },
  { label: "Amount", cell: (row) => tokens(row.amount, row), numeric: true },
  { label: "Transaction", cell: ({ txHash }) => <Address of={txHash} /> },
];

const seized = (label: string, part: "gross" | "net" | "fee"): Column<LiquidationReport> => ({
  label,
  cell: (row) => <Lines of={row.seized.map((one) => (one[part] ? tokens(one[part], one) : "unknown"))} />,
  numeric: true,
});

const LIQUIDATIONS: Column<LiquidationReport>[] = [
  { label: "Time", cell: ({ at }) => dateTime(at) },
  { label: "Account", cell: ({ account }) => <AccountLink id={account} /> },
  { label: "Liquidator", cell: ({ liquidator }) => <Address of={liquidator} /> },
  { label: "Credited to", cell: ({ receiver }) => (receiver ? <AccountLink id={receiver} /> : "Paid out") },
  { label: "Repaid", cell: ({ repaidUsd }) => usd(repaidUsd), numeric: true },
  { label: "Bonus", cell: ({ bonusBps }) => percent(bonusBps / 10_000), numeric: true },
  seized("Seized", "gross"),
  seized("Received", "net"),
  seized("Fee", "fee"),
];

export function Activity({ query }: { query?: Query }) {
  return (
    <Card title="Activity" note="Newest first.">
      <NeedsDatabase>
        <PagedTable label="Activity" path="v1/lending/activity" query={query} columns={ACTIVITY} empty="No activity" />
      </NeedsDatabase>
    </Card>
  );
}

export function Liquidations({ query }: { query?: Query }) {
  const note =
    "The fee is what was seized less what was received. When collateral is paid out, the events give only what was seized.";
  return (
    <Card title="Liquidations" note={note}>
      <NeedsDatabase>
        <PagedTable
          label="Liquidations"
          path="v1/lending/liquidations"
          query={query}
          columns={LIQUIDATIONS}
          empty="No liquidations"
        />
      </NeedsDatabase>
    </Card>
  );
}

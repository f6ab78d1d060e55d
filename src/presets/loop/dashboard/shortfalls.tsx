import { amount, count, date } from "../../../dashboard/format.ts";
import { href } from "../../../dashboard/route.ts";
import { Badge, Card } from "../../../dashboard/ui/layout.tsx";
import { Table } from "../../../dashboard/ui/table.tsx";
import type { VaultDay } from "../days.ts";
import { backingOf } from "../metrics.ts";
import type { MarketSummary } from "../overview.ts";
import { vaultName } from "./market-range.ts";

function Verdict({ under_collateralised: isShort, total_debt: debt }: VaultDay) {
  if (isShort === null) return <Badge tone="warn">{debt === null ? "Debt unknown" : "No price"}</Badge>;
  return isShort ? <Badge tone="bad">Still short</Badge> : <Badge>Recovered</Badge>;
}

export function Shortfalls({ markets }: { markets: readonly MarketSummary[] }) {
  const rows = markets.flatMap((market) =>
    market.underCollateralised.map((row) => ({ ...row, market, unit: market.underlying.symbol })),
  );
  return (
    <Card
      title="Under-collateralised vaults"
      note="Vaults that have ended a day owing more than their collateral was worth."
    >
      <Table
        label="Under-collateralised vaults"
        empty="No vault ever has"
        rows={rows}
        columns={[
          {
            label: "Vault",
            cell: ({ market, vault }) => <a href={href(["loop", market.id, "risk"])}>{vaultName(market, vault)}</a>,
          },
          { label: "Now", cell: ({ latest }) => <Verdict {...latest} /> },
          ...(markets.length > 1
            ? [{ label: "Market", cell: ({ market }: (typeof rows)[number]) => market.name }]
            : []),
          { label: "First day", cell: ({ firstDay }) => date(firstDay) },
          { label: "Days", numeric: true, cell: ({ days }) => count(days) },
          { label: "Most debt", numeric: true, cell: ({ worst, unit }) => amount(worst.total_debt, unit) },
          { label: "Collateral then", numeric: true, cell: ({ worst, unit }) => amount(backingOf(worst), unit) },
          { label: "Debt now", numeric: true, cell: ({ latest, unit }) => amount(latest.total_debt, unit) },
        ]}
      />
    </Card>
  );
}

import { Chart } from "../../../../dashboard/chart/chart.tsx";
import { amount, date, percent, signed } from "../../../../dashboard/format.ts";
import { href } from "../../../../dashboard/route.ts";
import { Badge, Card, Columns } from "../../../../dashboard/ui/layout.tsx";
import { Table } from "../../../../dashboard/ui/table.tsx";
import { weeklyDebt } from "../../risk.ts";
import { dayAxis, weekAxis, weekOf } from "../axis.ts";
import { type TabProps, vaultName } from "../market-range.ts";
import { Shortfalls } from "../shortfalls.tsx";
import { CapacityHeatmap } from "./heatmap.tsx";
import { StressTest } from "./stress.tsx";

function OracleEvents({ market, oracleEvents }: TabProps) {
  const pricesOf = (vault: string) => href(["explorer"], { s: `${market.id}.vault.${vault}.spot_price` });
  return (
    <Card title="Oracle events" note="Days that ended with no price, or with one 20% or more from the day before.">
      <Table
        label="Oracle events"
        empty="None in this range"
        limit={10}
        rows={oracleEvents.toReversed()}
        columns={[
          { label: "Day", cell: ({ day }) => date(day) },
          {
            label: "Event",
            cell: ({ kind }) => <Badge tone="warn">{kind === "move" ? "Price moved" : "Reverted"}</Badge>,
          },
          { label: "Vault", cell: ({ vault }) => <a href={pricesOf(vault)}>{vaultName(market, vault)}</a> },
          { label: "From", numeric: true, cell: ({ from }) => amount(from) },
          { label: "To", numeric: true, cell: ({ to }) => amount(to) },
          { label: "Change", numeric: true, cell: ({ change }) => signed(change, (value) => percent(value, 1)) },
        ]}
      />
    </Card>
  );
}

export function RiskTab(props: TabProps) {
  const { market, daily, vaults, concentration, unit } = props;
  const [days, weeks] = [dayAxis(concentration), weekAxis(daily)];
  return (
    <>
      <StressTest {...props} />
      {market.underCollateralised.length > 0 && <Shortfalls markets={[market]} />}
      <CapacityHeatmap {...props} />
      <Columns>
        <Chart
          title="Debt by vault"
          note="At the end of each week. A debt that could not be read is left out of its bar."
          empty="No vault borrowed in this range"
          x={weeks.x}
          describeX={weekOf}
          unit={unit}
          stacked
          traces={weeklyDebt(vaults, weeks.slots).map(({ vault, debts }) => ({
            label: vault ? vaultName(market, vault) : "Other",
            color: vault ? undefined : "faint",
            values: debts,
            shape: "bars",
          }))}
        />
        <Chart
          title="Concentration of debt"
          note="The HHI is the sum of the vaults' squared shares: 1 means a single borrower. It leaves out a debt that could not be read."
          empty="No vault borrowed in this range"
          x={days.x}
          traces={[
            { label: "HHI", values: days.of(concentration, "debt_hhi"), shape: "area" },
            { label: "Largest vault's share", values: days.of(concentration, "top_vault_share") },
          ]}
        />
      </Columns>
      <OracleEvents {...props} />
    </>
  );
}

import { useState } from "preact/hooks";
import { TableToggle } from "../../../../dashboard/chart/chart.tsx";
import { Swatch } from "../../../../dashboard/chart/plot.tsx";
import { date, percent, UNKNOWN } from "../../../../dashboard/format.ts";
import { Card } from "../../../../dashboard/ui/layout.tsx";
import { Empty } from "../../../../dashboard/ui/states.tsx";
import { Table } from "../../../../dashboard/ui/table.tsx";
import { mondayOf, type VaultDay, weekEnds } from "../../days.ts";
import { weekAxis, weekOf } from "../axis.ts";
import { type TabProps, vaultName } from "../market-range.ts";

const BANDS = [
  { upTo: 0.5, label: "Up to 50%", color: "heat-1" },
  { upTo: 0.75, label: "to 75%", color: "heat-2" },
  { upTo: 0.9, label: "to 90%", color: "heat-3" },
  { upTo: 1, label: "to 100%", color: "series-2" },
  { upTo: Number.POSITIVE_INFINITY, label: "Liquidatable", color: "heat-over" },
];

const UNKNOWN_BAND = { label: "No price, or debt unknown", color: "faint" };

function cellOf(row: VaultDay | undefined): { text: string; color?: string } {
  if (!row || row.total_debt === 0) return { text: row ? "No debt" : UNKNOWN };
  if (row.total_debt === null) return { text: "Debt unknown", color: UNKNOWN_BAND.color };
  const { capacity_used: used, under_collateralised: isShort } = row;
  if (used === null)
    return isShort ? { text: "No collateral", color: "heat-over" } : { text: "No price", color: UNKNOWN_BAND.color };
  return { text: percent(used, 0), color: BANDS.find(({ upTo }) => used <= upTo)?.color };
}

export function CapacityHeatmap({ market, daily, vaults }: TabProps) {
  const [asTable, setAsTable] = useState(false);
  const weeks = weekAxis(daily).slots;
  const rows = Object.entries(vaults)
    .map(([id, days]) => {
      const ends = new Map(weekEnds(days).map((row) => [mondayOf(row.day), row]));
      return { name: vaultName(market, id), cells: weeks.map((week) => cellOf(ends.get(week))) };
    })
    .filter(({ cells }) => cells.some(({ color }) => color));
  const title = "Borrowing capacity used";
  return (
    <Card
      title={title}
      note="Each vault's debt against the most that its collateral allows, at the end of each week."
      actions={rows.length > 0 && <TableToggle of={title} on={asTable} onChange={setAsTable} />}
    >
      {rows.length === 0 && <Empty title="No vault borrowed in this range" />}
      {rows.length > 0 && asTable && (
        <Table
          label={title}
          limit={12}
          rows={[...weeks.keys()].reverse()}
          columns={[
            { label: "Week of", cell: (week) => date(weeks[week]) },
            ...rows.map(({ name, cells }) => ({
              label: name,
              numeric: true,
              cell: (week: number) => cells[week]?.text,
            })),
          ]}
        />
      )}
      {rows.length > 0 && !asTable && (
        <div>
          <ul class="legend">
            {[...BANDS, UNKNOWN_BAND].map(({ label, color }) => (
              <li key={label}>
                <Swatch color={color} /> {label}
              </li>
            ))}
          </ul>
          <div class="heatmap">
            {rows.map(({ name, cells }) => (
              <div key={name}>
                <span>{name}</span>
                <div class="cells" role="img" aria-label={`Latest: ${cells.at(-1)?.text}`}>
                  {cells.map(({ text, color }, week) => (
                    <span
                      key={weeks[week]}
                      title={`${weekOf(weeks[week] as string)}: ${text}`}
                      style={{ background: color && `var(--${color})` }}
                    />
                  ))}
                </div>
              </div>
            ))}
            <div>
              <p class="note ends">
                <span>{date(weeks[0])}</span>
                <span>{date(daily.at(-1)?.day)}</span>
              </p>
            </div>
          </div>
        </div>
      )}
    </Card>
  );
}

import type { ComponentChildren } from "preact";
import { amount, percent, UNKNOWN } from "../../../dashboard/format.ts";
import { Badge, Card, type Tone } from "../../../dashboard/ui/layout.tsx";
import { Table } from "../../../dashboard/ui/table.tsx";
import type { VaultDay } from "../days.ts";
import type { MarketSummary } from "../overview.ts";
import type { TabProps } from "./market-range.ts";

/** An uncapped ceiling reads 2^256 − 1, which is above this at any number of decimals. */
const UNCAPPED = 1e40;

/** Within a twentieth of liquidation. */
const NEAR_LIQUIDATION = 0.95;

export function AddressLink({
  market,
  address,
  children,
}: {
  market: MarketSummary;
  address: string;
  children: ComponentChildren;
}) {
  return (
    <a href={`${market.explorer.replace(/\/$/, "")}/address/${address}`} target="_blank" rel="noreferrer">
      {children}
    </a>
  );
}

function* warningsOf(row: VaultDay | undefined, registered: boolean): Generator<[Tone, string]> {
  const capacity = row?.capacity_used ?? 0;
  if (!row) yield ["neutral", "No data"];
  else if (row.under_collateralised) yield ["bad", "Under-collateralised"];
  else if (capacity > 1) yield ["bad", "Liquidatable"];
  else if (capacity >= NEAR_LIQUIDATION) yield ["warn", "Near liquidation"];
  if (row?.total_debt === null) yield ["warn", "Debt unknown"];
  if (row?.spot_price === null) yield ["warn", "Oracle reverts"];
  if (!registered) yield ["neutral", "Cannot borrow"];
}

export function VaultTable({ market, file, unit }: TabProps) {
  const rows = market.vaults
    .map((vault) => ({ vault, row: file.vaults[vault.id]?.at(-1) }))
    .sort((a, b) => (b.row?.total_debt ?? -1) - (a.row?.total_debt ?? -1));
  return (
    <Card title="Vaults" note={`Latest figures, largest debt first. Prices and amounts are in ${unit}.`}>
      <Table
        label="Vaults"
        empty="This market has no vaults"
        rows={rows}
        columns={[
          {
            label: "Vault",
            wrap: true,
            cell: ({ vault, row }) => (
              <div class="vault">
                <AddressLink market={market} address={vault.address}>
                  {vault.name}
                </AddressLink>
                {[...warningsOf(row, vault.registered)].map(([tone, text]) => (
                  <Badge key={text} tone={tone}>
                    {text}
                  </Badge>
                ))}
                {vault.notes && <p class="note">{vault.notes}</p>}
              </div>
            ),
          },
          { label: "Debt", numeric: true, cell: ({ row }) => amount(row?.total_debt) },
          { label: "LTV", numeric: true, cell: ({ row }) => percent(row?.ltv, 1) },
          { label: "Collateral value", numeric: true, cell: ({ row }) => amount(row?.collateral_value) },
          {
            label: "Collateral",
            cell: ({ vault, row }) => (
              <>
                {amount(row?.collateral_balance)} <span class="note">{vault.collateral.symbol}</span>
              </>
            ),
          },
          { label: "Price", numeric: true, cell: ({ row }) => amount(row?.spot_price) },
          {
            label: "Ceiling",
            numeric: true,
            cell: ({ row }) =>
              !row ? UNKNOWN : (row.debt_ceiling ?? 0) > UNCAPPED ? "No cap" : amount(row.debt_ceiling),
          },
        ]}
      />
    </Card>
  );
}

import { useData } from "../../../dashboard/data/use-data.ts";
import { dateTime, precise, UNKNOWN } from "../../../dashboard/format.ts";
import { Card, Notice, Tile, Tiles } from "../../../dashboard/ui/layout.tsx";
import { Empty, Loaded } from "../../../dashboard/ui/states.tsx";
import { type Column, Table } from "../../../dashboard/ui/table.tsx";
import type { AccountReport } from "../routes/accounts.ts";
import type { Quantity } from "../routes/quantity.ts";
import { AccountBox } from "./accounts.tsx";
import {
  basisPoints,
  describeObstacles,
  HealthFactor,
  isLiquidatable,
  MarketLink,
  Owner,
  tokenName,
  usd,
} from "./cells.tsx";
import { Activity, Liquidations } from "./history.tsx";

type Position = AccountReport["debt"][number] & Partial<AccountReport["supply"][number]>;

/** With enough digits that the sums can be followed. */
const dollars = (quantity: Quantity | null | undefined): string => precise(quantity?.value, "USD");

const isSupply = (position: Position): boolean => position.liquidationThreshold !== undefined;

const POSITIONS: Column<Position>[] = [
  { label: "Market", cell: ({ market, symbol }) => <MarketLink market={market} symbol={symbol} /> },
  { label: "Side", cell: (row) => (isSupply(row) ? "Supply" : "Debt") },
  { label: "Amount", cell: (row) => precise(row.amount?.value, tokenName(row)), numeric: true },
  { label: "Price", cell: ({ priceUsd }) => dollars(priceUsd), numeric: true },
  { label: "Value", cell: ({ valueUsd }) => dollars(valueUsd), numeric: true },
  { label: "Weight", cell: (row) => isSupply(row) && basisPoints(row.liquidationThreshold), numeric: true },
  { label: "Weighted value", cell: (row) => isSupply(row) && dollars(row.weightedUsd), numeric: true },
  { label: "Bonus", cell: (row) => isSupply(row) && basisPoints(row.liquidationBonus), numeric: true },
];

function Obstacles({ account }: { account: AccountReport }) {
  const obstacles = describeObstacles(account);
  if (obstacles.length === 0) return null;
  const isUnknown = account.debt.length > 0 && !account.healthFactor;
  const title = isUnknown ? "The health factor is unknown, so this account may be liquidatable." : "Obstacles:";
  return (
    <Notice tone={isUnknown ? "bad" : "warn"} title={title}>
      {obstacles.map((obstacle) => (
        <p key={obstacle} class="reason">
          {obstacle}
        </p>
      ))}
    </Notice>
  );
}

function AccountFigures({ account }: { account: AccountReport }) {
  const { id, closed, owner, supply, debt, healthFactor, pricesPolledAt, obstacles } = account;
  return (
    <>
      <Obstacles account={account} />
      <Tiles>
        <Tile label={`Account #${id}`} value={closed ? "Closed" : "Open"} note={<Owner of={owner} />} />
        <Tile
          label="Health factor"
          value={<HealthFactor {...account} />}
          note={isLiquidatable(healthFactor) ? "Below 1, so liquidatable" : "Liquidatable below 1"}
        />
        <Tile label="Collateral" value={usd(account.collateralUsd)} />
        <Tile label="Weighted collateral" value={usd(account.weightedCollateralUsd)} />
        <Tile label="Debt" value={usd(account.debtUsd)} />
      </Tiles>
      <Card
        title="Positions"
        note={`With interest up to now, at the prices of ${pricesPolledAt ? dateTime(pricesPolledAt) : UNKNOWN}. A supply's weight is its liquidation threshold, and its bonus the base rate that a liquidator gains on it.`}
      >
        <Table label="Positions" rows={[...supply, ...debt]} columns={POSITIONS} empty="No position" />
        {healthFactor && (
          <p>
            Health factor = weighted collateral of {dollars(account.weightedCollateralUsd)} ÷ debt of{" "}
            {dollars(account.debtUsd)} ={" "}
            <strong>
              <HealthFactor {...account} />
            </strong>
            . {obstacles.length === 0 && <span class="note">No obstacle to a liquidation is known.</span>}
          </p>
        )}
      </Card>
    </>
  );
}

export function Account({ id }: { id: string }) {
  const data = useData<AccountReport>(`v1/lending/accounts/${encodeURIComponent(id)}`);
  if (!data.value && data.error?.code === "not_found") {
    return [<Empty key="none" title={data.error.message} />, <AccountBox key="box" />];
  }
  return (
    <Loaded data={data}>
      {(account) => (
        <>
          <AccountFigures account={account} />
          <Liquidations account={id} />
          <Activity account={id} />
        </>
      )}
    </Loaded>
  );
}

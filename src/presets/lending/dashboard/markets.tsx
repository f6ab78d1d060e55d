import { sumBy } from "es-toolkit";
import { Chart } from "../../../dashboard/chart/chart.tsx";
import { useSite } from "../../../dashboard/data/site.ts";
import { type Data, useData } from "../../../dashboard/data/use-data.ts";
import { amount, count, percent, toSeconds } from "../../../dashboard/format.ts";
import { Id } from "../../../dashboard/ui/copy.tsx";
import { Badge, Card, Columns, Meter, Tile, Tiles } from "../../../dashboard/ui/layout.tsx";
import { Empty, Loaded } from "../../../dashboard/ui/states.tsx";
import { type Column, Table } from "../../../dashboard/ui/table.tsx";
import type { DaysFile, MarketsFile } from "../files.ts";
import type { MarketReport } from "../routes/markets.ts";
import { MarketLink, marketName, tokenName, tokens, usd } from "./cells.tsx";
import { Activity } from "./history.tsx";

type Market = MarketReport & { market: string };

function useMarkets(): Data<Market[]> {
  const path = useSite().mode === "live" ? "v1/lending/markets?limit=1000" : "data/lending.markets.json";
  const data = useData<{ items: MarketReport[] } | MarketsFile>(path);
  const list = data.value && ("items" in data.value ? data.value.items : data.value.markets);
  const value = list?.map((one) => ({ ...one, market: one.id }));
  return { ...data, value: value?.sort((a, b) => a.hubId - b.hubId || tokenName(a).localeCompare(tokenName(b))) };
}

/** Unknown unless every market has a price: a total that leaves one out would pass for the whole. */
function totalUsd(markets: readonly Market[], figure: "supplied" | "borrowed" | "revenue"): number {
  const worth = ({ state, price }: Market) =>
    Number(state?.[figure]?.value ?? Number.NaN) * Number(price?.usd?.value ?? Number.NaN);
  return markets.length > 0 ? sumBy(markets, worth) : Number.NaN;
}

const Total = ({ label, usd }: { label: string; usd: number }) => (
  <Tile
    label={label}
    value={amount(usd)}
    unit="USD"
    note={Number.isNaN(usd) && "Unknown until every market can be valued"}
  />
);

const COLUMNS: Column<Market>[] = [
  { label: "Market", cell: ({ market, symbol }) => <MarketLink market={market} symbol={symbol} /> },
  {
    label: "Price",
    cell: ({ price }) => (price?.problem ? <Badge tone="warn">{price.problem}</Badge> : usd(price?.usd)),
    numeric: true,
  },
  { label: "Supplied", cell: (row) => tokens(row.state?.supplied ?? null, row), numeric: true },
  { label: "Borrowed", cell: (row) => tokens(row.state?.borrowed ?? null, row), numeric: true },
  {
    label: "Utilisation",
    cell: ({ state }) => (
      <>
        {percent(state?.utilization.value, 1)} <Meter value={Number(state?.utilization.value ?? 0)} />
      </>
    ),
    numeric: true,
  },
  { label: "Deposit rate", cell: ({ state }) => percent(state?.depositRate?.value), numeric: true },
  { label: "Borrow rate", cell: ({ state }) => percent(state?.borrowRate?.value), numeric: true },
];

export function Markets() {
  return (
    <Loaded data={useMarkets()}>
      {(markets) => (
        <>
          <Tiles>
            <Total label="Supplied" usd={totalUsd(markets, "supplied")} />
            <Total label="Borrowed" usd={totalUsd(markets, "borrowed")} />
            <Total label="Unclaimed revenue" usd={totalUsd(markets, "revenue")} />
            <Tile label="Markets" value={count(markets.length)} />
          </Tiles>
          <Card title="Markets" note="As the pool last stored them. Rates are yearly, before compounding.">
            <Table label="Markets" rows={markets} columns={COLUMNS} empty="No market has been read yet" />
          </Card>
        </>
      )}
    </Loaded>
  );
}

function Charts({ market }: { market: Market }) {
  const data = useData<DaysFile>("data/lending.days.json");
  const note = "At the end of each UTC day on which the market changed.";
  return (
    <Loaded data={data}>
      {({ days: { [market.id]: days = [] } }) => {
        const x = days.map(({ day }) => toSeconds(day));
        const trace = (label: string, figure: "supplied" | "borrowed" | "depositRate" | "borrowRate") => ({
          label,
          values: days.map((day) => (day[figure] === null ? null : Number(day[figure]))),
        });
        const [totals, rates] = [
          [trace("Supplied", "supplied"), trace("Borrowed", "borrowed")],
          [trace("Deposit", "depositRate"), trace("Borrow", "borrowRate")],
        ];
        return (
          <Columns>
            <Chart title="Supplied and borrowed" note={note} x={x} traces={totals} unit={tokenName(market)} />
            <Chart title="Rates" note={note} x={x} traces={rates} unit="%" />
          </Columns>
        );
      }}
    </Loaded>
  );
}

export function OneMarket({ id }: { id: string }) {
  return (
    <Loaded data={useMarkets()}>
      {(markets) => {
        const market = markets.find((one) => one.id === id);
        if (!market) return <Empty title="There is no such market" />;
        const { state, price } = market;
        return (
          <>
            <Tiles>
              <Tile
                label={marketName(market)}
                value={usd(price?.usd)}
                note={[
                  <Id key="id" of={market.asset} />,
                  price?.problem && <div key="problem">No price: {price.problem}</div>,
                ]}
              />
              <Tile label="Supplied" value={amount(state?.supplied?.value)} unit={tokenName(market)} />
              <Tile label="Borrowed" value={amount(state?.borrowed?.value)} unit={tokenName(market)} />
              <Tile label="Cash" value={amount(state?.cash.value)} unit={tokenName(market)} />
            </Tiles>
            <Charts market={market} />
            <Activity market={id} />
          </>
        );
      }}
    </Loaded>
  );
}

import type { ComponentType } from "preact";
import { useMemo } from "preact/hooks";
import { downloadCsv } from "../../../dashboard/data/download.ts";
import { useLoad } from "../../../dashboard/data/use-data.ts";
import { date, plural, shorten } from "../../../dashboard/format.ts";
import { href, setQuery, useRoute } from "../../../dashboard/route.ts";
import { Choice, Tabs } from "../../../dashboard/ui/controls.tsx";
import { Copy } from "../../../dashboard/ui/copy.tsx";
import { Notice, Page } from "../../../dashboard/ui/layout.tsx";
import { Empty, Loaded } from "../../../dashboard/ui/states.tsx";
import { type ColumnsFile, columnsFileOf, fromColumns } from "../columns.ts";
import { MARKET_COLUMNS } from "../metrics.ts";
import type { MarketSummary } from "../overview.ts";
import { VAULT_TABLE_COLUMNS, vaultTable } from "../tables.ts";
import { marketWithin, RANGES, type RangeName, type TabProps } from "./market-range.ts";
import { FlowsTab } from "./tabs/flows.tsx";
import { OverviewTab } from "./tabs/overview.tsx";
import { RatesTab } from "./tabs/rates.tsx";
import { RiskTab } from "./tabs/risk.tsx";
import { YieldTab } from "./tabs/yield.tsx";
import { AddressLink } from "./vault-table.tsx";

const TABS: [name: string, label: string, Content: ComponentType<TabProps>][] = [
  ["overview", "Overview", OverviewTab],
  ["yield", "Yield", YieldTab],
  ["flows", "Flows", FlowsTab],
  ["risk", "Risk", RiskTab],
  ["rates", "Rate model", RatesTab],
];

function Downloads({ market: { id }, daily, vaults }: TabProps) {
  const saveVaults = () =>
    downloadCsv(
      `loop-${id}-vaults-daily`,
      ["day", ...VAULT_TABLE_COLUMNS],
      vaultTable(vaults, ({ day }) => day),
    );
  return (
    <>
      <a
        class="button"
        href={href(["explorer"], { s: [`${id}.pool.expected_liquidity`, `${id}.pool.total_borrowed`] })}
      >
        Explore
      </a>
      <button
        type="button"
        class="button"
        onClick={() => downloadCsv(`loop-${id}-daily`, ["day", ...MARKET_COLUMNS], daily)}
      >
        Market CSV
      </button>
      <button type="button" class="button" onClick={saveVaults}>
        Vault CSV
      </button>
      <a class="button" href={`data/${id}.json`}>
        JSON
      </a>
    </>
  );
}

export function MarketPage({
  market,
  markets,
  tab,
}: {
  market: MarketSummary;
  markets: readonly MarketSummary[];
  tab: string;
}) {
  const path = `data/${columnsFileOf(market.id)}.json`;
  const data = useLoad(path, (get) => get<ColumnsFile>(path).then(fromColumns));
  const asked = useRoute().query.get("range");
  const range = (Object.keys(RANGES).find((name) => name === asked) ?? "all") as RangeName;
  const view = useMemo(() => data.value && marketWithin(market, data.value, range), [market, data.value, range]);
  const Content = TABS.find(([name]) => name === tab)?.[2] ?? OverviewTab;
  const linkTo = (id: string, name: string) => href(["loop", id, name], { range: range === "all" ? null : range });
  return (
    <>
      <nav class="market-switch" aria-label="Markets">
        <a href="#/loop">All</a>
        {markets.map(({ id, name }) => (
          <a key={id} href={linkTo(id, tab)} aria-current={id === market.id ? "true" : undefined}>
            {name}
          </a>
        ))}
      </nav>
      <Page
        title={market.name}
        note={
          <>
            {market.underlying.symbol} on {market.chainName} · {plural(market.vaults.length, "vault")} · pool{" "}
            <span class="id">
              <AddressLink market={market} address={market.pool.address}>
                {shorten(market.pool.address)}
              </AddressLink>
              <Copy text={market.pool.address} />
            </span>
            {view && ` · ${`as of ${date(view.latest.day)}`.replaceAll(" ", "\u00a0")}`}
          </>
        }
        actions={view && <Downloads {...view} />}
      >
        <div class="toolbar">
          <Tabs
            label="Views of the market"
            tabs={TABS.map(([name, label, Tab]) => ({
              label,
              href: linkTo(market.id, name),
              current: Tab === Content,
            }))}
          />
          <Choice
            label="Range"
            options={RANGES}
            value={range}
            onChange={(name) => setQuery({ range: name === "all" ? null : name })}
          />
        </div>
        {market.peak?.value === 0 && (
          <Notice title="This pool has always been empty.">It has no share price, utilization or yield.</Notice>
        )}
        <Loaded data={data}>
          {() => (view ? <Content {...view} /> : <Empty title="Nothing has been read of this market yet" />)}
        </Loaded>
      </Page>
    </>
  );
}

import { useSite } from "../../../dashboard/data/site.ts";
import { useLoad } from "../../../dashboard/data/use-data.ts";
import { amount, dateTime, percent } from "../../../dashboard/format.ts";
import { Progress, workIn } from "../../../dashboard/pages/status/progress.tsx";
import { href } from "../../../dashboard/route.ts";
import { Card, Tiles } from "../../../dashboard/ui/layout.tsx";
import { Loaded } from "../../../dashboard/ui/states.tsx";
import { Table } from "../../../dashboard/ui/table.tsx";
import type { Catalogue } from "../../../exports/files/catalogue.ts";
import { marketFigures, type Read } from "../metrics.ts";

interface Snapshot {
  ts: string;
  values: Record<string, string | null>;
}

const TVL = ".pool.expected_liquidity";

function marketsIn({ ts, values }: Snapshot, series: Catalogue["series"]) {
  const reader =
    (entity: string): Read =>
    (metric) => {
      const one = series.find(({ id }) => id === `${entity}.${metric}`);
      const raw = one && values[one.id];
      return one && raw ? Number(`${raw}e-${one.decimals}`) : null;
    };
  return series
    .filter(({ id }) => id.endsWith(TVL) && id in values)
    .map(({ id: tvlSeries, unit }) => {
      const id = tvlSeries.slice(0, -TVL.length);
      return { id, unit, ts, ...marketFigures(reader(`${id}.pool`), reader(`${id}.staking`), []) };
    });
}

/** Until the first files are published. The newest point is read first, so today's figures need not wait for them. */
export function FirstLook() {
  const { catalogue, status } = useSite();
  const pools = catalogue.series.filter(({ id }) => id.endsWith(TVL));
  const chains = status?.sources.filter(({ id }) => pools.some(({ source }) => source === id)) ?? [];
  const paths = chains.filter(({ coverage }) => coverage.stored.length > 0).map(({ id }) => `v1/snapshots/${id}`);
  const data = useLoad(paths.join() || null, (get) => Promise.all(paths.map(get<Snapshot>)), { keep: true });
  return (
    <>
      <Card title="Reading history" note="Newest first. The charts appear here when a chain is done.">
        <div class="syncing">
          <Tiles>
            {chains.map(({ id, coverage }) => (
              <Progress key={id} label={id} {...workIn(coverage)} unit="point" />
            ))}
          </Tiles>
        </div>
      </Card>
      {paths.length > 0 && (
        <Card title="The pools now" note="Open a market to see its history fill in.">
          <Loaded data={data}>
            {(snapshots) => (
              <Table
                label="The pools now"
                rows={snapshots.flatMap((snapshot) => marketsIn(snapshot, catalogue.series))}
                columns={[
                  {
                    label: "Market",
                    cell: ({ id }) => (
                      <a href={href(["explorer"], { s: [id + TVL, `${id}.pool.total_borrowed`] })}>
                        {id.toUpperCase()}
                      </a>
                    ),
                  },
                  { label: "TVL, book value", numeric: true, cell: ({ tvl, unit }) => amount(tvl, unit) },
                  { label: "Cash utilization", numeric: true, cell: (row) => percent(row.cash_utilization, 1) },
                  { label: "Borrow APR", numeric: true, cell: (row) => percent(row.borrow_apr) },
                  { label: "Quoted supply APR", numeric: true, cell: (row) => percent(row.supply_apr) },
                  { label: "As of", numeric: true, cell: ({ ts }) => dateTime(ts) },
                ]}
              />
            )}
          </Loaded>
        </Card>
      )}
    </>
  );
}

import "./loop.css";
import { useSite } from "../../../dashboard/data/site.ts";
import { useData } from "../../../dashboard/data/use-data.ts";
import { Page, type PageProps } from "../../../dashboard/ui/layout.tsx";
import { Empty, Loaded } from "../../../dashboard/ui/states.tsx";
import { OVERVIEW_FILE, type OverviewFile } from "../overview.ts";
import { FirstLook } from "./first-look.tsx";
import { MarketPage } from "./market.tsx";
import { Markets } from "./markets.tsx";

export default function Loop({ path: [id, tab = "overview"] }: PageProps) {
  const overview = useData<OverviewFile>(`data/${OVERVIEW_FILE}.json`);
  const { mode } = useSite();
  if (mode === "live" && overview.error?.code === "not_published") {
    return (
      <Page title="Loop markets" note="Figures are in each pool's own token.">
        <FirstLook />
      </Page>
    );
  }
  const market = overview.value?.markets.find((one) => one.id === id);
  if (market) return <MarketPage key={id} market={market} markets={overview.value?.markets ?? []} tab={tab} />;
  return (
    <Page title="Loop markets" note="End-of-day figures, in each pool's own token.">
      <Loaded data={overview}>
        {({ markets }) =>
          id === undefined ? (
            <Markets markets={markets} />
          ) : (
            <Empty title={`There is no market ${id}`}>
              <a href="#/loop">See all markets</a>
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

import { href } from "../../../dashboard/route.ts";
import { Tabs } from "../../../dashboard/ui/controls.tsx";
import { Page, type PageProps } from "../../../dashboard/ui/layout.tsx";
import { Empty, NeedsDatabase } from "../../../dashboard/ui/states.tsx";
import { Account } from "./account.tsx";
import { Accounts } from "./accounts.tsx";
import { Candidates } from "./candidates.tsx";
import { Activity, Liquidations } from "./history.tsx";
import { Markets, OneMarket } from "./markets.tsx";

const TABS = {
  markets: "Markets",
  candidates: "Candidates",
  accounts: "Accounts",
  liquidations: "Liquidations",
  activity: "Activity",
};

function Tab({ name, id }: { name: string; id: string | undefined }) {
  switch (name) {
    case "markets":
      return id ? <OneMarket id={id} /> : <Markets />;
    case "candidates":
      return (
        <NeedsDatabase>
          <Candidates />
        </NeedsDatabase>
      );
    case "accounts":
      return <NeedsDatabase>{id ? <Account id={id} /> : <Accounts />}</NeedsDatabase>;
    case "liquidations":
      return <Liquidations />;
    case "activity":
      return <Activity />;
    default:
      return <Empty title="There is no such page" />;
  }
}

export default function Lending({ path: [name = "markets", id] }: PageProps) {
  const tabs = Object.entries(TABS).map(([tab, label]) => ({
    label,
    href: href(["lending", tab]),
    current: tab === name,
  }));
  return (
    <Page title="Lending">
      <Tabs label="Lending" tabs={tabs} />
      <Tab name={name} id={id} />
    </Page>
  );
}

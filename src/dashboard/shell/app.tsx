import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { nowSeconds } from "../data/age.ts";
import type { RequestError } from "../data/http.ts";
import { checkSite, connection, type Site } from "../data/site.ts";
import { agesShown } from "../data/use-data.ts";
import { dateTime } from "../format.ts";
import { useRoute } from "../route.ts";
import { Badge, Page } from "../ui/layout.tsx";
import { Empty, Failure, Loading } from "../ui/states.tsx";
import { Banners } from "./banners.tsx";
import { Header } from "./header.tsx";
import { LazySection, type Section, sectionsOf } from "./pages.tsx";
import { verdictOf } from "./verdict.ts";

/** The present, moving on by itself. */
function useNow(): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick(Date.now()), 5_000);
    return () => clearInterval(timer);
  }, []);
  return nowSeconds();
}

interface FrameProps {
  site: Site;
  error: RequestError | null;
  current: string | undefined;
  children: ComponentChildren;
}

/** Apart from the page inside it, so that the clock's ticks do not draw the charts again. */
function Frame({ site, error, current, children }: FrameProps) {
  const { tone, label, findings, through } = verdictOf(site, error, agesShown.use(), useNow());
  return (
    <>
      <Header sections={sectionsOf(site.catalogue).map(({ name }) => name)} current={current}>
        {site.simulated && <Badge tone="warn">Simulated</Badge>}
        <a class="pulse" data-tone={tone} href="#/status">
          {label}
        </a>
      </Header>
      <main tabIndex={-1}>
        <Banners findings={findings} />
        {children}
      </main>
      <footer>
        <span>
          {through && `Complete up to ${dateTime(through)}. `}
          {site.simulated && "The networks are simulated, and every value is made up."}
        </span>
        <a href="data/catalogue.json">Data files</a>
        {site.mode !== "exported" && <a href="openapi.json">API</a>}
      </footer>
    </>
  );
}

export function App() {
  const { site, error } = connection.use();
  const [name, ...path] = useRoute().path;
  useEffect(() => void scrollTo(0, 0), [name, path[0]]);
  if (!site) {
    return (
      <>
        <Header sections={[]} current={undefined} />
        <main tabIndex={-1}>{error ? <Failure message={error.message} retry={() => checkSite()} /> : <Loading />}</main>
      </>
    );
  }

  // An exported copy has no tables, so it does not open on them.
  const canOpen = (one: Section) => one.name !== "tables" || site.mode !== "exported";
  const section = sectionsOf(site.catalogue).find((one) => (name === undefined ? canOpen(one) : one.name === name));
  return (
    <Frame site={site} error={error} current={section?.name}>
      {section ? (
        <LazySection key={section.name} section={section} path={path} />
      ) : (
        <Page title="Not found">
          <Empty title="There is no such page">
            <a href="#/">Go to the first page</a>
          </Empty>
        </Page>
      )}
    </Frame>
  );
}

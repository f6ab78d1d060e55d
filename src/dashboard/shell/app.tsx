import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import type { RequestError } from "../data/http.ts";
import { checkSite, connection, type Site } from "../data/site.ts";
import { dateTime } from "../format.ts";
import { useRoute } from "../route.ts";
import { Badge, Page, type Tone } from "../ui/layout.tsx";
import { Empty, Failure, Loading } from "../ui/states.tsx";
import { Banners, isFirstSync } from "./banners.tsx";
import { type FreshnessSummary, useFreshnessSummary } from "./freshness.ts";
import { Header } from "./header.tsx";
import { LazySection, sectionsOf } from "./pages.tsx";

function summaryOf(site: Site, freshness: FreshnessSummary, reachable: boolean): [Tone, string] {
  if (!reachable) return ["warn", "Offline"];
  if (freshness.behind) return ["warn", isFirstSync(site, freshness) ? "Syncing" : "Behind"];
  if (site.mode === "live") return ["good", "Up to date"];
  return site.mode === "files" ? ["warn", "Files only"] : ["neutral", "Exported"];
}

interface FrameProps {
  site: Site;
  error: RequestError | null;
  current: string | undefined;
  children: ComponentChildren;
}

/** Apart from the page inside it, so that the clock's ticks do not draw the charts again. */
function Frame({ site, error, current, children }: FrameProps) {
  const freshness = useFreshnessSummary(site, !error);
  const [tone, summary] = summaryOf(site, freshness, !error);
  return (
    <>
      <Header sections={sectionsOf(site.catalogue).map(({ name }) => name)} current={current}>
        {site.simulated && <Badge tone="warn">Simulated</Badge>}
        <a class="pulse" data-tone={tone} href="#/status">
          {summary}
        </a>
      </Header>
      <main tabIndex={-1}>
        <Banners site={site} error={error} freshness={freshness} />
        {children}
      </main>
      <footer>
        <span>
          {freshness.through && `Complete up to ${dateTime(freshness.through)}. `}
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

  const section = sectionsOf(site.catalogue).find((one) => name === undefined || one.name === name);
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

import "./status.css";
import type { CoverageFile } from "../../../exports/files/catalogue.ts";
import { useSite } from "../../data/site.ts";
import { useData } from "../../data/use-data.ts";
import { Page } from "../../ui/layout.tsx";
import { Empty, Loaded } from "../../ui/states.tsx";
import { Commands, Runs } from "./activity.tsx";
import { Alerts } from "./alerts.tsx";
import { RevertingSeries } from "./reverting.tsx";
import { PublishedSourceCard, SourceCard } from "./source-card.tsx";

function PublishedSources() {
  const data = useData<CoverageFile>("data/coverage.json");
  return (
    <Loaded data={data}>
      {({ sources }) =>
        sources.length === 0 ? (
          <Empty title="Every source is private, so the files say nothing of them" />
        ) : (
          sources.map((source) => <PublishedSourceCard key={source.id} {...source} />)
        )
      }
    </Loaded>
  );
}

export default function Status() {
  const { status, mode } = useSite();
  return (
    <Page
      title="Status"
      note="A source's tidemark is its newest position with nothing missing behind it. Lag is measured from there."
      actions={
        mode !== "exported" && (
          <a class="button" href="health">
            Health check
          </a>
        )
      }
    >
      {status ? status.sources.map((source) => <SourceCard key={source.id} source={source} />) : <PublishedSources />}
      <Alerts />
      <RevertingSeries />
      {status && <Runs runs={status.runs} />}
      {status && <Commands commands={status.commands} />}
    </Page>
  );
}

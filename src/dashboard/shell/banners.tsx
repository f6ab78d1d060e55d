import type { RequestError } from "../data/http.ts";
import type { Site } from "../data/site.ts";
import { dateTime, duration } from "../format.ts";
import { Notice } from "../ui/layout.tsx";
import type { FreshnessSummary } from "./freshness.ts";

const list = new Intl.ListFormat("en");

/** Before its first sync has ended, a source has no lag to state. */
export function isFirstSync({ status }: Site, { behind }: FreshnessSummary): boolean {
  const unwell = status?.sources.filter(({ ok }) => !ok) ?? [];
  const isFilling = unwell.length > 0 && unwell.every(({ state }) => state === "syncing");
  return behind !== null && isFilling && (behind.seconds === null || behind.through === null);
}

function StaleBanner({ site, freshness }: { site: Site; freshness: FreshnessSummary }) {
  if (!freshness.behind) return null;
  const { seconds, through, sources } = freshness.behind;
  const subject = sources.length > 0 ? `Data from ${list.format(sources)}` : "This data";
  const isWrong = site.status?.sources.some(({ state }) => state === "mismatch");
  const fault = isWrong ? "has failed an audit" : "is not being kept up to date";
  const state = seconds !== null && seconds >= 1 ? `is ${duration(seconds)} behind` : fault;
  return (
    <Notice tone="warn" title={isFirstSync(site, freshness) ? "History is still being read." : `${subject} ${state}.`}>
      {through && `It is complete up to ${dateTime(through)}. `}
      Only this display is affected, not funds on chain. <a href="#/status">See the status</a>
    </Notice>
  );
}

export function Banners({
  site,
  error,
  freshness,
}: {
  site: Site;
  error: RequestError | null;
  freshness: FreshnessSummary;
}) {
  const { mode, stamp, outage, checkedAtMs } = site;
  return (
    <div class="banners" role="status">
      <StaleBanner site={site} freshness={freshness} />
      {freshness.incomplete && !freshness.behind && (
        <Notice title="This data has a gap.">
          Part of its history is not stored. <a href="#/status">See the coverage</a>
        </Notice>
      )}
      {error && (
        <Notice tone="warn" title="The server cannot be reached.">
          This is what it last sent, on {dateTime(checkedAtMs / 1000)}. The page keeps trying.
        </Notice>
      )}
      {mode === "files" && (
        <Notice tone="warn" title="The database is unavailable.">
          {stamp ? `Showing the end-of-day files of ${dateTime(stamp.generatedAt)}.` : "No files are published yet."}{" "}
          {outage}
        </Notice>
      )}
      {mode === "exported" && (
        <Notice title="This is an exported copy.">
          It shows the end-of-day files of {dateTime(stamp?.generatedAt)}.
        </Notice>
      )}
    </div>
  );
}

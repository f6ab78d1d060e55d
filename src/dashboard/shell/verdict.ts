// All that the banner and the header say of the data, worked out from what the server says and from the clock.
import { minBy, sortBy } from "es-toolkit";
import { type Age, ageOf, wasPublishedBehind } from "../data/age.ts";
import type { RequestError } from "../data/http.ts";
import type { Site } from "../data/site.ts";
import { type Coverage, holesIn, type SourceStatus, STATES, stateOf, type Tone } from "../data/sources.ts";
import { dateTime, duration, listed, toSeconds } from "../format.ts";

export interface Finding {
  tone: Tone;
  /** Its word in the header. Null leaves the header as it is. */
  label: string | null;
  title: string;
  text?: string;
  /** The server's own words. */
  reasons?: string[];
  /** Figures on screen may be old or wrong, which can alarm a reader. */
  affectsData?: boolean;
}

/** A finding about one source. Those that read alike are told as one. */
interface SourceFinding extends Pick<Finding, "tone" | "label"> {
  /** With `{}` for the sources' names. */
  title: string;
  reason?: string | null;
}

const completeUpTo = (through: string | null | undefined) =>
  through ? `It is complete up to ${dateTime(through)}.` : undefined;

const FAULTS: Partial<Record<SourceStatus["state"], string>> = {
  halted: "Indexing of {} has halted.",
  mismatch: "Data from {} has failed a check, and may be wrong.",
  full: "The database is too full for {}.",
  unconfigured: "There is no endpoint for {}.",
  unavailable: "The state of {} cannot be read.",
};

/** `unseen` is for how long the server has not answered. Its last word on a source then grows old. */
function judgeSource(source: SourceStatus, unseen: number): SourceFinding | null {
  const { ok, through, lagSeconds, maxLagSeconds, coverage, reason, rebuiltTo } = source;
  const state = stateOf(source);
  const [tone, label] = STATES[state];
  const fault = FAULTS[state];
  if (fault) return { tone, label, title: fault, reason };

  const isStuck = state === "failing" || state === "stopped";
  const lag = lagSeconds === null || through === null ? null : lagSeconds + unseen;
  // The lag of a source that is filling in its past says how old the hole is, and not how old its newest data is.
  const isFilling =
    !ok &&
    !isStuck &&
    (lag === null || (holesIn(coverage).length > 0 && holesIn(coverage).length === coverage.missing.length));
  if (lag !== null && lag > maxLagSeconds && !isFilling) {
    return {
      tone: "warn",
      label: "Behind",
      title: `Data from {} is ${duration(lag)} behind.`,
      reason: isStuck ? reason : null,
    };
  }
  if (isStuck) return { tone: "warn", label, title: "Not all of {} is being kept up to date.", reason };
  if (rebuiltTo !== null && holesIn(coverage).length === 0) {
    return { tone: "warn", label: "Rebuilding", title: "The tables of {} are being rebuilt.", reason };
  }
  if (ok) return null;
  const hasNotRun = source.state === "stopped";
  return {
    tone: "warn",
    label: "Syncing",
    title: "The history of {} is still being read.",
    reason: hasNotRun ? reason : null,
  };
}

function judgeSources(sources: readonly SourceStatus[], unseen: number): Finding[] {
  const judged = sources.flatMap((source) => {
    const finding = judgeSource(source, unseen);
    return finding ? { ...finding, source } : [];
  });
  return [...Map.groupBy(judged, ({ title }) => title)].map(([title, alike]) => {
    const { tone, label } = alike[0] as SourceFinding;
    const times = alike.map(({ source }) => source.through ?? "");
    return {
      tone,
      label,
      title: title.replace("{}", () => listed(alike.map(({ source }) => source.id))),
      text: label === "Behind" || label === "Halted" ? completeUpTo(times.sort()[0]) : undefined,
      reasons: alike.flatMap(({ source, reason }) =>
        reason ? (alike.length > 1 ? `${source.id}: ${reason}` : reason) : [],
      ),
      affectsData: true,
    };
  });
}

/** `subject` is as far behind as the worst of these. */
function behind(subject: string, ages: readonly Age[], now: number): Finding[] {
  const dueAtOf = ({ file, at, lagSeconds }: Age) => (file ? file.dueAt : lagSeconds ? at - lagSeconds : null);
  const worst = minBy(ages, (age) => dueAtOf(age) ?? 0);
  if (!worst) return [];
  const { through } = worst;
  const lag = now - (dueAtOf(worst) ?? now);
  const [label, state] =
    through === null
      ? ["Incomplete", "lacks part of its history"]
      : ["Behind", lag >= 1 ? `is ${duration(lag)} behind` : "is not being kept up to date"];
  return [{ tone: "warn", label, title: `${subject} ${state}.`, text: completeUpTo(through), affectsData: true }];
}

/** A cycle waits up to ten minutes for its sources before it publishes. */
const CYCLE_SECONDS = 15 * 60;

/** What is on screen can be older than its healthy sources. A file may be, until the cycle that should replace it. */
function judgeAnswers(ages: readonly Age[], now: number): Finding[] {
  const isOverdue = ({ file }: Age) =>
    file !== null && now > Math.max(file.staleAt, (file.nextAt ?? 0) + CYCLE_SECONDS);
  const late = ages.filter((age) => (age.file ? isOverdue(age) : age.stale && age.through !== null));
  if (late.length > 0) return behind("The data on this page", late, now);
  if (!ages.some((age) => (age.file ? wasPublishedBehind(age) : age.stale))) return [];
  return [
    { tone: "warn", label: "Syncing", title: "This page's history is still being filled in.", affectsData: true },
  ];
}

/** An answer is also incomplete while a point is merely due, so only the coverage can tell of a gap. */
function judgeGaps(sources: readonly { id: string; through: string | null; coverage: Coverage }[]): Finding[] {
  const holed = sources.filter(
    ({ through, coverage }) =>
      coverage.lost.length > 0 ||
      holesIn(coverage).length > 0 ||
      // A series that was added later does not move the tidemark back.
      coverage.missing.some(
        ({ from }) => typeof from === "string" && through !== null && toSeconds(from) <= toSeconds(through),
      ),
  );
  if (holed.length === 0) return [];
  const title = `Data from ${listed(holed.map(({ id }) => id))} has a gap.`;
  return [{ tone: "neutral", label: null, title, text: "Part of its history is not stored.", affectsData: true }];
}

function judgeConnection({ mode, stamp, outage, checkedAtMs }: Site, error: RequestError | null): Finding[] {
  const files = stamp ? `the end-of-day files of ${dateTime(stamp.generatedAt)}` : null;
  if (error) {
    const title = error.status === 429 ? "The server is refusing requests for now." : "The server cannot be reached.";
    const text = `This is what it last sent, on ${dateTime(checkedAtMs / 1000)}. The page keeps trying.`;
    return [{ tone: "warn", label: "Offline", title, text }];
  }
  if (mode === "exported")
    return [{ tone: "neutral", label: "Exported", title: "This is an exported copy.", text: `It shows ${files}.` }];
  if (!outage) return [];
  // Only the Worker's own answer has a code. Any other failure may be the network's.
  const isDatabase = outage.code !== null && outage.status === 503;
  return [
    {
      tone: "warn",
      label: "Files only",
      title: isDatabase ? "The database is unavailable." : "The status cannot be read.",
      text: files ? `Showing ${files}.` : "No files are published yet.",
      reasons: outage.code === "unavailable" ? [] : [outage.message],
    },
  ];
}

/** `error` is why the server was last not reached, and `shown` has the ages of the answers on screen. */
export function verdictOf(site: Site, error: RequestError | null, shown: readonly Age[], now: number) {
  const { status, stamp, published, checkedAtMs } = site;
  // With no word from the database, the published files speak for the sources.
  const ages = status ? shown : [...[(stamp && ageOf(stamp)) ?? []].flat(), ...shown];
  const staleFiles = ages.filter(({ file, stale }) => file && (stale || now > file.staleAt));
  const ofSources = status
    ? judgeSources(status.sources, error ? now - checkedAtMs / 1000 : 0)
    : behind("This data", staleFiles, now);

  const sources = status?.sources ?? published;
  const ofData = [
    ...sortBy(ofSources, [({ tone }) => Number(tone !== "bad"), ({ label }) => Number(label !== "Behind")]),
    ...(status?.sources.every(({ ok }) => ok) && ofSources.length === 0 ? judgeAnswers(ages, now) : []),
  ];
  if (ofData.length === 0 && ages.some(({ complete }) => !complete)) ofData.push(...judgeGaps(sources));

  const ofConnection = judgeConnection(site, error);
  const findings = [...ofData, ...ofConnection];
  const foremost = (error ? ofConnection : findings).find(({ label }) => label !== null);
  const times = [...(status?.sources ?? []), ...ages].map(({ through }) => through ?? "");
  return {
    tone: foremost?.tone ?? "good",
    label: foremost?.label ?? "Up to date",
    findings,
    /** Null while any of it lacks its oldest part. */
    through: times.sort()[0] || null,
  };
}

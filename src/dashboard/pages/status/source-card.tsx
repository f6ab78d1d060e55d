import { connection } from "../../data/site.ts";
import { type SourceStatus, STATES, stateOf, unitOf } from "../../data/sources.ts";
import { count, dateTime, duration, periodName, plural, sentenceCase } from "../../format.ts";
import { Badge, Card, Notice, Tile, Tiles } from "../../ui/layout.tsx";
import { CoverageTimeline } from "./coverage.tsx";
import { Findings } from "./findings.tsx";
import { Progress, workIn } from "./progress.tsx";

function Tidemark({ through, coverage }: Pick<SourceStatus, "through" | "coverage">) {
  const behindIt = coverage.lost.length > 0 ? "Only what is accepted as lost is missing" : "Nothing is missing";
  return (
    <Tile
      label="Tidemark"
      value={dateTime(through)}
      note={through ? `${behindIt} before this` : "The oldest point is still missing"}
    />
  );
}

function Positions({ source }: { source: SourceStatus }) {
  const { through, cursor, head, headBlock, finalized, kind } = source;
  if (kind === "grid") {
    const seen = headBlock ? `Block ${count(headBlock.block)}, as last seen` : "Not seen yet";
    return (
      <>
        <Tidemark {...source} />
        <Tile label="Head" value={dateTime(headBlock?.time)} note={seen} />
      </>
    );
  }
  const unit = unitOf(source);
  const ahead = (head ?? 0) - (cursor ?? 0);
  const distance = cursor == null ? "Nothing is read yet" : ahead > 0 ? `${plural(ahead, unit)} ahead` : "Reached";
  return (
    <>
      {/* While the cursor has a hole or a rebuild behind it, it is no tidemark. */}
      <Tile
        label={through ? "Tidemark" : "Read up to"}
        value={count(cursor)}
        note={through ? dateTime(through) : sentenceCase(unit)}
      />
      <Tile label="Head" value={count(head)} note={head == null ? "Not seen yet" : distance} />
      {finalized !== null && (
        <Tile label={`Final ${unit}`} value={count(finalized)} note="No reorg is expected this deep" />
      )}
    </>
  );
}

function Rebuild({ source }: { source: SourceStatus }) {
  const { rebuiltTo, cursor, coverage } = source;
  if (rebuiltTo === null || cursor == null) return null;
  const before = Number(coverage.stored[0]?.from ?? 1) - 1;
  const done = Math.max(0, rebuiltTo - before);
  // Its last step, which swaps the tables in, is still to come.
  return <Progress label="Rebuild" done={done} left={Math.max(1, cursor - before - done)} unit={unitOf(source)} />;
}

export function SourceCard({ source }: { source: SourceStatus }) {
  const { id, ok, lagSeconds, through, interval, coverage, reason, rebuiltTo } = source;
  const state = stateOf(source);
  const isRebuilding = rebuiltTo !== null && STATES[state][0] !== "bad";
  const [tone, label] = isRebuilding ? (["warn", "Rebuilding"] as const) : STATES[state];
  const isOffline = connection.use().error !== null;
  const badge = isOffline ? <Badge>{label} when last seen</Badge> : <Badge tone={tone}>{label}</Badge>;
  const lag = through && !isOffline ? lagSeconds : null;
  const manner = interval ? `sampled every ${periodName(interval)}` : "followed as a stream";
  return (
    <div class="source">
      <Card title={id} note={`${source.network}, ${manner}`} actions={badge}>
        {reason && (
          <Notice tone={tone === "bad" ? "bad" : "warn"} title={`${label}.`}>
            {reason.replace(/^Rebuilding: (.)/, (_, first) => first.toUpperCase())}
          </Notice>
        )}
        <Tiles>
          <Positions source={source} />
          <Tile
            label="Lag"
            value={lag === 0 ? "None" : duration(lag)}
            tone={ok ? undefined : "warn"}
            note={`Stale after ${duration(source.maxLagSeconds)}`}
          />
          <Progress label="Back-fill" {...workIn(coverage)} unit={state === "live" ? undefined : unitOf(source)} />
          <Rebuild source={source} />
        </Tiles>
        <CoverageTimeline source={id} coverage={coverage} isOverdue={!ok && state !== "syncing"} />
        <Findings source={source} />
      </Card>
    </div>
  );
}

/** What the files know of a source: how it stood when they were published. */
export function PublishedSourceCard({ id, through, coverage }: Pick<SourceStatus, "id" | "through" | "coverage">) {
  return (
    <div class="source">
      <Card title={id} actions={<Badge>As published</Badge>}>
        <Tiles>
          <Tidemark through={through} coverage={coverage} />
          <Progress label="Back-fill" {...workIn(coverage)} />
        </Tiles>
        <CoverageTimeline source={id} coverage={coverage} />
      </Card>
    </div>
  );
}

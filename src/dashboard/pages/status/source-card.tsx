import type { StatusReport } from "../../../server/routes/status.ts";
import { count, dateTime, duration, percent, plural, UNKNOWN } from "../../format.ts";
import { Badge, Card, Meter, Notice, Tile, Tiles, type Tone } from "../../ui/layout.tsx";
import { CoverageTimeline, totalOf } from "./coverage.tsx";

type SourceStatus = StatusReport["sources"][number];
type Coverage = SourceStatus["coverage"];

const STATES: Record<SourceStatus["state"], [Tone, string]> = {
  live: ["good", "Live"],
  syncing: ["warn", "Syncing"],
  failing: ["bad", "Failing"],
  stopped: ["bad", "Stopped"],
  halted: ["bad", "Halted"],
  mismatch: ["bad", "Audit mismatch"],
  full: ["bad", "Database full"],
  unconfigured: ["bad", "No endpoint"],
  unavailable: ["bad", "Unavailable"],
};

const MAX_FINDINGS = 10;

function Tidemark({ through }: Pick<SourceStatus, "through">) {
  return (
    <Tile
      label="Tidemark"
      value={dateTime(through)}
      note={through ? "Nothing is missing before this" : "The oldest point is still missing"}
    />
  );
}

export function Progress({ label = "Back-fill", coverage }: { label?: string; coverage: Coverage }) {
  const [stored, missing] = [totalOf(coverage.stored), totalOf(coverage.missing)];
  if (stored + missing === 0) return <Tile label={label} value={UNKNOWN} note="Not started" />;
  // Rounded down, so that 100% is never said of a history with a hole.
  const done = Math.floor((1_000 * stored) / (stored + missing)) / 1_000;
  return (
    <Tile
      label={label}
      value={[percent(done, missing > 0 ? 1 : 0), <Meter key="meter" value={done} />]}
      note={missing > 0 ? `${count(missing)} to go` : "Nothing is missing"}
    />
  );
}

function Audit({ audit }: Pick<SourceStatus, "audit">) {
  if (!audit) return <p class="note">Stored data has not been audited yet.</p>;
  const { at, checked, mismatches, unchecked } = audit;
  const findings = [...mismatches, ...unchecked.map((reason) => `Not checked: ${reason}`)];
  return (
    <div>
      <p class="note">
        Last audit, {dateTime(at)}: {count(checked)} compared with the network,{" "}
        <strong class="toned" data-tone={mismatches.length > 0 ? "bad" : checked > 0 ? "good" : "neutral"}>
          {plural(mismatches.length, "mismatch", "mismatches")}
        </strong>
        .
      </p>
      <ul class="findings">
        {findings.slice(0, MAX_FINDINGS).map((finding) => (
          <li key={finding}>{finding}</li>
        ))}
        {findings.length > MAX_FINDINGS && <li>and {count(findings.length - MAX_FINDINGS)} more</li>}
      </ul>
    </div>
  );
}

export function SourceCard({ source }: { source: SourceStatus }) {
  const { id, ok, through, cursor, head, headBlock, lagSeconds, interval, coverage, reason } = source;
  const [tone, state] = STATES[source.state];
  const manner = interval ? `sampled every ${duration(interval).replace(/^1 (\w+)$/, "$1")}` : "followed as a stream";
  return (
    <div class="source">
      <Card title={id} note={`${source.network}, ${manner}`} actions={<Badge tone={tone}>{state}</Badge>}>
        {reason && (
          <Notice tone={tone === "bad" ? "bad" : "warn"} title={`${state}.`}>
            {reason}
          </Notice>
        )}
        <Tiles>
          {interval ? (
            <>
              <Tidemark through={through} />
              <Tile
                label="Head"
                value={dateTime(headBlock?.time)}
                note={headBlock ? `Block ${count(headBlock.block)}, as last seen` : "Not seen yet"}
              />
            </>
          ) : (
            <>
              <Tile label="Tidemark" value={count(cursor)} note={dateTime(through)} />
              <Tile
                label="Head"
                value={count(head)}
                note={source.missing === null ? "Not seen yet" : `${count(source.missing)} ahead`}
              />
            </>
          )}
          <Tile
            label="Lag"
            value={lagSeconds === 0 ? "None" : duration(lagSeconds)}
            tone={ok ? undefined : "warn"}
            note={`Stale after ${duration(source.maxLagSeconds)}`}
          />
          <Progress coverage={coverage} />
        </Tiles>
        <CoverageTimeline source={id} coverage={coverage} />
        <Audit audit={source.audit} />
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
          <Tidemark through={through} />
          <Progress coverage={coverage} />
        </Tiles>
        <CoverageTimeline source={id} coverage={coverage} />
      </Card>
    </div>
  );
}

import { sumBy } from "es-toolkit";
import { Swatch } from "../../chart/plot.tsx";
import { type Coverage, holesIn } from "../../data/sources.ts";
import { count, date, dateTime, plural, toSeconds } from "../../format.ts";
import { Table } from "../../ui/table.tsx";

type Position = string | number;

const KINDS = [
  { kind: "stored", label: "Stored", color: "series-1" },
  { kind: "missing", label: "Missing", color: "series-2" },
  { kind: "lost", label: "Accepted as lost", color: "bad" },
] as const;

export const totalOf = (ranges: Coverage["stored"]): number => sumBy(ranges, (range) => range.count);

const describe = (position: Position, time = dateTime) =>
  typeof position === "string" ? time(position) : count(position);

interface TimelineProps {
  source: string;
  coverage: Coverage;
  /** What follows the newest stored position should be there by now, and so counts as a hole. */
  isOverdue?: boolean;
}

/** Everything that a source should hold, oldest on the left, with its holes. */
export function CoverageTimeline({ source, coverage, isOverdue }: TimelineProps) {
  const ranges = KINDS.flatMap(({ kind, label }) => coverage[kind].map((range) => ({ ...range, kind, label })));
  const sorted = ranges.toSorted((a, b) => toSeconds(a.from) - toSeconds(b.from));
  const [first, last] = [sorted[0], sorted.at(-1)];
  if (!first || !last) return <p class="note">Nothing is stored yet, and the length of the history is not known.</p>;

  const long = ranges.find((range) => range.count > 1);
  const step = long ? (toSeconds(long.to) - toSeconds(long.from)) / (long.count - 1) : 1;
  const start = toSeconds(first.from);
  const share = (length: number) => `${(100 * length) / (toSeconds(last.to) + step - start)}%`;
  const lacking = isOverdue ? coverage.missing : holesIn(coverage);
  const holes = sorted.filter(({ kind, from }) => kind === "lost" || lacking.some((hole) => hole.from === from));
  return (
    <div class="coverage">
      <ul class="legend">
        {KINDS.filter(({ kind }) => kind === "stored" || coverage[kind].length > 0).map(({ kind, label, color }) => (
          <li key={kind}>
            <Swatch color={color} /> {kind === "missing" && lacking.length === 0 ? "Still to read" : label}:{" "}
            {count(totalOf(coverage[kind]))}
          </li>
        ))}
        {holes.length === 0 && <li class="unit">No holes</li>}
      </ul>
      <div class="timeline" role="img" aria-label={`Coverage of ${source}, with ${plural(holes.length, "hole")}`}>
        {ranges.map(({ kind, label, from, to, count: size }) => (
          <span
            key={from}
            data-kind={kind}
            title={`${label}: ${describe(from)} to ${describe(to)}`}
            style={{ left: `min(${share(toSeconds(from) - start)}, 100% - 3px)`, width: share(size * step) }}
          />
        ))}
      </div>
      <p class="timeline-ends note">
        <span>{describe(first.from, date)}</span>
        <span>{describe(last.to, date)}</span>
      </p>
      {holes.length > 0 && (
        <details>
          <summary>{plural(holes.length, "hole")}</summary>
          <Table
            label={`Holes in ${source}`}
            rows={holes}
            limit={10}
            columns={[
              { label: "From", cell: ({ from }) => describe(from) },
              { label: "To", cell: ({ to }) => describe(to) },
              { label: "State", cell: ({ label }) => label },
              { label: "Size", numeric: true, cell: (hole) => count(hole.count) },
            ]}
          />
        </details>
      )}
    </div>
  );
}

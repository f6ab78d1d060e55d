import { upperFirst } from "es-toolkit";
import { useEffect, useMemo } from "preact/hooks";
import { Chart } from "../../chart/chart.tsx";
import type { Level, Trace } from "../../chart/spec.ts";
import { downloadCsv } from "../../data/download.ts";
import { DAY, date, dateTime, isoTime, listed, percent, precise } from "../../format.ts";
import { setQuery, useRoute } from "../../route.ts";
import type { Alert } from "../../ui/alerts.tsx";
import { Choice, submitting } from "../../ui/controls.tsx";
import { align, isSum, type Line, peakOf } from "./points.ts";
import { describeTime, pointedAt, Readout } from "./readout.tsx";
import { AGGREGATES, type Window } from "./view.ts";

interface OverlayProps {
  lines: readonly Line[];
  window: Window;
  /** Another view has been asked for, and has not arrived. */
  outdated: boolean;
  alerts: readonly Alert[];
  onZoom(from: number, to: number): void;
  onRemove(id: string): void;
}

const SCALES = { values: "Values", relative: "% of peak" };

const partialPeriods = ({ points }: Line): number[] =>
  [...points].flatMap(([start, { partial }]) => (partial ? start : []));

function download(lines: readonly Line[]): void {
  const rows = lines.flatMap(({ series: { id, unit }, points }) =>
    [...points.values()].map((point) => ({ ...point, series: id, unit })),
  );
  const name = lines.length === 1 ? (lines[0] as Line).series.id : "series";
  const marks = rows.some(({ partial }) => partial) ? ["partial" as const] : [];
  downloadCsv(name, ["series", "ts", "block", "status", "raw", "value", "unit", ...marks], rows);
}

function describePoints(line: Line): string {
  const { agg, period } = line;
  if (isSum(line)) return `the sum of each ${period.name}`;
  if (!agg) return "every grid point";
  return `the ${AGGREGATES[agg].toLowerCase()}${agg === "avg" ? "" : " point"} of each ${period.name}`;
}

function describeDetail(lines: readonly Line[]): string {
  const kinds = [...Map.groupBy(lines, describePoints)];
  const named = kinds.map(([kind, some]) =>
    kinds.length > 1 ? `${kind} for ${listed(some.map(({ series }) => series.id))}` : kind,
  );
  const bands = [
    lines.some(({ broken }) => broken.size > 0) && "an earlier revert",
    lines.some((line) => partialPeriods(line).length > 0) && "a period that is not whole",
  ].filter(Boolean);
  const text = named.join(", and ") + (bands.length > 0 ? `; a band marks ${bands.join(" or ")}` : "");
  return upperFirst(text);
}

/** An alert watches single points, so its thresholds say nothing of their sum over a longer period. */
function levelsOf({ series, agg }: Line, alerts: readonly Alert[]): Level[] {
  const own = agg === "sum" ? [] : alerts.filter((alert) => alert.series === series.id);
  return own.flatMap((alert) =>
    (["above", "below"] as const).flatMap((side) => {
      const value = alert[side];
      const label = `${alert.id}: ${side} ${precise(value, series.unit)}`;
      return value === null ? [] : { label, value, color: alert.firing ? "bad" : "muted" };
    }),
  );
}

function Dates({ window }: { window: Window }) {
  const field = (name: string, label: string, time: number) => (
    <label>
      {label}
      <input key={time} class="input" type="datetime-local" name={name} defaultValue={isoTime(time).slice(0, 16)} />
    </label>
  );
  return (
    <form class="actions dates" onSubmit={submitting(({ from, to }) => setQuery({ from, to, range: null }))}>
      {field("from", "From, UTC", window[0])}
      {field("to", "To, UTC", window[1])}
      <button type="submit" class="button">
        Show
      </button>
    </form>
  );
}

export function Overlay({ lines, window, outdated, alerts, onZoom, onRemove }: OverlayProps) {
  const units = [...new Set(lines.map(({ series }) => series.unit))];
  // A chart has two axes to give.
  const fitsAxes = units.length <= 2;
  const relative = useRoute().query.get("scale") === "relative" || !fitsAxes;
  const { x, traces, levels } = useMemo(() => {
    const { x, columns } = align(lines);
    const drawn = lines.map((line, index) => {
      const { series, points, broken, period } = line;
      const values = columns[index] ?? [];
      const [scale, right] = relative ? [peakOf(values), false] : [1, series.unit !== units[0]];
      const trace: Trace = {
        label: series.id,
        values: values.map((value) => value && value / scale),
        flags: [...broken, ...partialPeriods(line)],
        right,
        ...(isSum(line) && { shape: "bars", span: period.seconds }),
        format(value, place) {
          const point = points.get(x[place] as number);
          const text = relative ? percent(value) : precise(point?.value, series.unit);
          return point?.partial ? `${text} (part)` : text;
        },
      };
      return {
        trace,
        levels: levelsOf(line, alerts).map((level) => ({ ...level, value: level.value / scale, right })),
      };
    });
    return { x, traces: drawn.map(({ trace }) => trace), levels: drawn.flatMap(({ levels }) => levels) };
  }, [lines, alerts, relative]);

  /** A place stands for a period, whose value is of its last instant or of all of it. */
  function describeX(start: number): string {
    const present = lines.filter(({ points }) => points.has(start));
    const { period } = (present.length > 0 ? present : lines).toSorted(
      (a, b) => b.period.seconds - a.period.seconds,
    )[0] as Line;
    const times = new Set(present.map((line) => describeTime(line, start)));
    if (times.size > 1 && new Set(present.map((line) => line.period.seconds)).size > 1) return listed(times);
    return times.size === 1 && period.seconds < DAY ? String([...times][0]) : period.describe(start);
  }

  useEffect(() => () => pointedAt.set(null), [useRoute().query.toString()]);
  function point(index: number, isPick: boolean): void {
    const [time, last] = [x[index] as number, pointedAt.get()];
    if (isPick) pointedAt.set({ time, held: !(last?.held && last.time === time) });
    else if (!last?.held) pointedAt.set({ time, held: false });
  }

  const showEnd = window[1] - window[0] > 7 * DAY ? date : dateTime;
  return (
    <Chart
      title={`${showEnd(window[0]).replace(" UTC", "")} to ${showEnd(window[1])}`}
      note={`${describeDetail(lines)}. Drag across the chart to zoom in, and click a point to hold its reading.${fitsAxes ? "" : " With over two units, each series is a share of its peak."}`}
      actions={[
        fitsAxes && (lines.length > 1 || relative) && (
          <Choice
            key="scale"
            label="Scale"
            options={SCALES}
            value={relative ? "relative" : "values"}
            onChange={(scale) => setQuery({ scale: scale === "values" ? null : scale })}
          />
        ),
        <button
          key="csv"
          type="button"
          class="button quiet"
          aria-label="Download as CSV"
          disabled={outdated}
          onClick={() => download(lines)}
        >
          CSV
        </button>,
      ]}
      empty="No values in this range"
      x={x}
      describeX={describeX}
      traces={traces}
      levels={levels}
      unit={relative ? "%" : units.length === 1 && units[0] !== "%" ? units[0] : null}
      fit
      height={340}
      range={[Math.min(window[0], x[0] ?? window[0]), window[1]]}
      onZoom={onZoom}
      onCursor={(index) => point(index, false)}
      onPick={(index) => point(index, true)}
    >
      <Dates window={window} />
      <Readout lines={lines} alerts={alerts} onRemove={onRemove} />
    </Chart>
  );
}

import { useMemo } from "preact/hooks";
import { Chart } from "../../chart/chart.tsx";
import type { Trace } from "../../chart/spec.ts";
import { downloadCsv } from "../../data/download.ts";
import { DAY, date, dateTime, duration, percent, precise } from "../../format.ts";
import { setQuery, useRoute } from "../../route.ts";
import { Choice } from "../../ui/controls.tsx";
import { align, type Line, relativeToPeak } from "./points.ts";
import { pointedAt, Readout } from "./readout.tsx";
import type { Window } from "./view.ts";

interface OverlayProps {
  lines: readonly Line[];
  window: Window;
  onZoom(from: number, to: number): void;
  onRemove(id: string): void;
}

const SCALES = { values: "Values", relative: "% of peak" };

function download(lines: readonly Line[]): void {
  const rows = lines.flatMap(({ series: { id, unit }, points }) =>
    [...points.values()].map((point) => ({ ...point, series: id, unit })),
  );
  const name = lines.length === 1 ? (lines[0] as Line).series.id : "series";
  downloadCsv(name, ["series", "ts", "block", "status", "raw", "value", "unit"], rows);
}

function describeDetail(lines: readonly Line[]): string {
  const period = Math.max(0, ...lines.filter(({ thinned }) => thinned).map((line) => line.period));
  if (period === 0) return "Every grid point";
  const flagged = lines.some(({ broken }) => broken.size > 0) ? "; a band marks an earlier revert" : "";
  return `The last point of each ${duration(period).replace(/^1 /, "")}${flagged}`;
}

export function Overlay({ lines, window, onZoom, onRemove }: OverlayProps) {
  const units = [...new Set(lines.map(({ series }) => series.unit))];
  // A chart has two axes to give.
  const fitsAxes = units.length <= 2;
  const relative = useRoute().query.get("scale") === "relative" || !fitsAxes;
  const { x, traces } = useMemo(() => {
    const { x, columns } = align(lines);
    const traces = lines.map(({ series: { id, unit }, broken }, index): Trace => {
      const values = columns[index] ?? [];
      const flags = [...broken];
      if (relative) return { label: id, flags, values: relativeToPeak(values), format: percent };
      return { label: id, flags, values, right: unit !== units[0], format: (value) => precise(value, unit) };
    });
    return { x, traces };
  }, [lines, relative]);

  const showEnd = window[1] - window[0] > 7 * DAY ? date : dateTime;
  return (
    <Chart
      title={`${showEnd(window[0]).replace(" UTC", "")} to ${showEnd(window[1])}`}
      note={`${describeDetail(lines)}. Drag across the chart to zoom in.${fitsAxes ? "" : " With over two units, each series is a share of its peak."}`}
      actions={[
        fitsAxes && lines.length > 1 && (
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
          onClick={() => download(lines)}
        >
          CSV
        </button>,
      ]}
      empty="No values in this range"
      x={x}
      traces={traces}
      unit={relative ? "%" : units.length === 1 ? units[0] : null}
      fit
      height={340}
      range={window}
      onZoom={onZoom}
      onCursor={(index) => pointedAt.set(index === null ? null : (x[index] ?? null))}
    >
      <Readout lines={lines} onRemove={onRemove} />
    </Chart>
  );
}

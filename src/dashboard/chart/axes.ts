import type uPlot from "uplot";
import { abbreviated, calendar, DAY, precise } from "../format.ts";
import type { ChartSpec } from "./spec.ts";

const FONT = "12px Inter, system-ui, sans-serif";

/** Each tick names its smallest unit that changes, and the larger one where that turns over. */
function timeLabels(ticks: number[], step: number): string[] {
  return ticks.map((tick, index) => {
    const { year, month, day, clock } = calendar(tick);
    if (step >= 360 * DAY) return year;
    if (step >= 28 * DAY) return year === calendar(ticks[index - 1] ?? 0).year ? month : `${month} ${year}`;
    if (step >= DAY || tick % DAY === 0) return `${day} ${month}`;
    return step >= 60 ? clock.slice(0, 5) : clock;
  });
}

/** Short, unless that would give two ticks the same label. */
function valueLabels(ticks: number[], asPercent: boolean): string[] {
  const labelled = (format: typeof abbreviated) =>
    ticks.map((tick) => (asPercent ? `${format(tick * 100)}%` : format(tick)));
  const step = Math.abs((ticks[1] ?? 0) - (ticks[0] ?? 0));
  const isFine = step < Math.max(...ticks.map(Math.abs)) / 500;
  return labelled(isFine || asPercent ? precise : abbreviated);
}

const widthOf = (labels: string[] | null): number =>
  14 + 7 * Math.max(2, ...(labels ?? []).map(({ length }) => length));

export function axesOf(spec: ChartSpec, color: (name: string) => string): uPlot.Axis[] {
  const common = { font: FONT, stroke: color("muted"), ticks: { show: false }, gap: 6 };
  const { xAxis } = spec;
  const x: uPlot.Axis = {
    ...common,
    grid: { show: false },
    size: 26,
    space: xAxis ? 60 : 72,
    values: (_, ticks, _axis, _space, step) => (xAxis ? ticks.map(xAxis.format) : timeLabels(ticks, step)),
    ...(xAxis && { label: xAxis.label, labelFont: FONT, labelSize: 18 }),
  };
  const y = (asPercent: boolean): uPlot.Axis => ({
    ...common,
    grid: { stroke: color("grid"), width: 1 },
    space: 38,
    size: (_, labels) => widthOf(labels),
    values: (_, ticks) => valueLabels(ticks, asPercent),
  });
  const right = { ...y(false), scale: "right", side: 1, grid: { show: false } };
  return [x, y(spec.unit === "%"), ...(spec.traces.some((trace) => trace.right) ? [right] : [])];
}

import uPlot from "uplot";
import { DAY } from "../format.ts";
import { axesOf } from "./axes.ts";
import { type ChartSpec, colorOf, type Level, type Trace } from "./spec.ts";

/** A canvas takes no CSS variables, so the element is asked what one comes to. */
function colorResolver(element: HTMLElement) {
  return (name: string, alpha = 1): string => {
    element.style.color = `var(--${name})`;
    return getComputedStyle(element).color.replace("rgb(", "rgba(").replace(")", `, ${alpha})`);
  };
}

/** A stack is drawn from its top down, each trace over the one before. */
const inDrawingOrder = <Item>({ stacked }: ChartSpec, items: Item[]): Item[] => (stacked ? items.toReversed() : items);

export function dataOf(spec: ChartSpec): uPlot.AlignedData {
  const totals = spec.x.map(() => 0);
  const cumulative = ({ values }: Trace) =>
    values.map((value, index) => (totals[index] = (totals[index] ?? 0) + (value ?? 0)));
  const columns = spec.traces.map((trace) => (spec.stacked ? cumulative(trace) : trace.values));
  return [spec.x, ...inDrawingOrder(spec, columns)] as uPlot.AlignedData;
}

/** A value between two gaps has no line to be seen by. */
function lonePoints(plot: uPlot, series: number, showAll: boolean): number[] | null {
  if (showAll) return null;
  const points = [...(plot.data[series] ?? []).entries()].filter(([, value]) => value !== undefined);
  const isLone = (place: number) => points[place - 1]?.[1] == null && points[place + 1]?.[1] == null;
  return points.filter(([, value], place) => value !== null && isLone(place)).map(([index]) => index);
}

/** The least distance between two places. */
const stepOf = ({ x }: ChartSpec): number =>
  x.length > 1 ? Math.min(...x.slice(1).map((at, index) => at - (x[index] as number))) : DAY;

/** uPlot would widen bars to the distance between a trace's own values, over the places where it has none. */
function barsOf(latest: () => ChartSpec, place: number) {
  function measure() {
    const { traces } = latest();
    const trace = traces[place] as Trace;
    const sideBySide = trace.span ? traces.filter(({ span }) => span) : [trace];
    const filled = 0.8 * (trace.span ?? stepOf(latest()));
    const width = filled / sideBySide.length;
    return { width, offset: sideBySide.indexOf(trace) * width - filled / 2 };
  }
  function starts() {
    const { offset } = measure();
    return latest().x.map((x) => x + offset);
  }
  return uPlot.paths.bars?.({
    disp: { x0: { unit: 1, values: starts }, size: { unit: 1, values: () => [measure().width] } },
  });
}

function seriesOf(latest: () => ChartSpec, place: number, paint: (alpha?: number) => string): uPlot.Series {
  const spec = latest();
  const trace = spec.traces[place] as Trace;
  const points = { size: 5, width: 0, fill: paint(), space: 14, filter: lonePoints };
  const width = trace.color === "faint" ? 1 : 1.6;
  const line = { scale: trace.right ? "right" : "y", stroke: paint(), width, points, pxAlign: 0 };
  switch (trace.shape) {
    case "area":
      return { ...line, fill: paint(spec.stacked ? 1 : 0.12) };
    case "dashed":
      return { ...line, dash: [4 * devicePixelRatio, 3 * devicePixelRatio] };
    case "step":
      return { ...line, paths: uPlot.paths.stepped?.({ align: 1 }) };
    case "bars":
      return {
        ...line,
        width: 0,
        fill: paint(),
        paths: barsOf(latest, place),
        points: { show: false },
      };
    case "dots":
      return { ...line, paths: () => null, points: { show: true, size: 6, width: 0, fill: paint(0.6) } };
    default:
      return line;
  }
}

function xRange(spec: ChartSpec): uPlot.Range.MinMax {
  const { x, traces, range, xAxis } = spec;
  const [first = 0, last = first] = range ?? [x[0], x.at(-1)];
  const bars = traces.filter(({ shape }) => shape === "bars");
  // A bar is centred on its place, so half of the first and of the last would be cut off.
  const spans = bars.map(({ span }) => span ?? (range ? 0 : stepOf(spec)));
  const margin = first === last ? (xAxis ? 0.5 : DAY) : Math.max(0, ...spans) / 2;
  return [first - margin, last + margin];
}

function yRange(
  { fit, traces, levels = [] }: ChartSpec,
  right: boolean,
  min: number | null,
  max: number | null,
): uPlot.Range.MinMax {
  if (min === null || max === null) return [0, 1];
  const isOnAxis = (one: { right?: boolean }) => Boolean(one.right) === right;
  const fromZero = !fit || traces.some((trace) => isOnAxis(trace) && trace.shape === "bars");
  const shown = [min, max, ...levels.filter(isOnAxis).map(({ value }) => value), ...(fromZero ? [0] : [])];
  const [low, high] = [Math.min(...shown), Math.max(...shown)];
  if (low === 0 && high === 0) return [0, 1];
  const margin = (high - low || Math.abs(high)) * 0.06;
  return [low >= 0 ? Math.max(0, low - margin) : low - margin, high + margin];
}

function drawLevel(plot: uPlot, { value, right }: Level, color: string): void {
  const { left, width } = plot.bbox;
  const top = Math.round(plot.valToPos(value, right ? "right" : "y", true));
  plot.ctx.fillStyle = color;
  for (let at = left; at < left + width; at += 8 * devicePixelRatio) {
    plot.ctx.fillRect(at, top, 5 * devicePixelRatio, devicePixelRatio);
  }
}

function drawRules(plot: uPlot, places: readonly number[], pixels: number, color: string): void {
  const width = pixels * devicePixelRatio;
  plot.ctx.fillStyle = color;
  for (const x of places) {
    plot.ctx.fillRect(Math.round(plot.valToPos(x, "x", true) - width / 2), plot.bbox.top, width, plot.bbox.height);
  }
}

/** `latest` gives the spec as it is now, so that new data needs no new plot. */
export function optionsOf(element: HTMLElement, latest: () => ChartSpec): Omit<uPlot.Options, "width" | "height"> {
  const spec = latest();
  const color = colorResolver(element);
  const ink = color("text");
  const pale = spec.traces.map((trace, index) => color(colorOf(trace, index), 0.16));
  const drawFlags = (plot: uPlot) => {
    for (const [index, tint] of pale.entries()) drawRules(plot, latest().traces[index]?.flags ?? [], 6, tint);
  };
  const drawLevels = (plot: uPlot) => {
    for (const level of latest().levels ?? []) drawLevel(plot, level, color(level.color));
  };
  const y: uPlot.Scale = { range: (_, min, max, scale) => yRange(latest(), scale === "right", min, max) };
  const series = spec.traces.map((trace, index) =>
    seriesOf(latest, index, (alpha) => color(colorOf(trace, index), alpha)),
  );
  return {
    tzDate: (time) => uPlot.tzDate(new Date(time * 1000), "Etc/UTC"),
    padding: [8, 22, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { size: 7 }, drag: { x: Boolean(spec.onZoom), setScale: false, dist: 6 } },
    scales: { x: { time: !spec.xAxis, range: () => xRange(latest()) }, y, right: y },
    axes: axesOf(spec, color),
    series: [{}, ...inDrawingOrder(spec, series)],
    hooks: {
      drawAxes: [drawFlags],
      draw: [drawLevels, (plot) => drawRules(plot, [latest().marker ?? []].flat(), 1, ink)],
      setSelect: [
        (plot) => {
          const { left, width } = plot.select;
          if (width > 0) latest().onZoom?.(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
          plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
        },
      ],
    },
  };
}

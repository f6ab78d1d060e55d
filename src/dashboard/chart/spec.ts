import { amount, DAY, date, dateTime, percent, UNKNOWN } from "../format.ts";

export interface Trace {
  label: string;
  /** One for each `x`. Null is a gap; undefined is a place where only other traces have a point. */
  values: readonly (number | null | undefined)[];
  /** By default a line. */
  shape?: "line" | "area" | "dashed" | "step" | "bars" | "dots";
  /** A colour of `style/base.css`, without its dashes. By default the palette's, in order. */
  color?: string;
  /** Measured on an axis of its own, on the right. */
  right?: boolean;
  /** Draws a pale band at each of these `x`. */
  flags?: readonly number[];
  /** Where it differs from the chart's. */
  format?(value: number, index: number): string;
  /** Of bars that stand side by side with others: the span of `x` that each covers. */
  span?: number;
}

/** A horizontal rule, such as a threshold. */
export interface Level {
  label: string;
  value: number;
  color: string;
  right?: boolean;
}

export interface ChartSpec {
  /** Ascending. Unix seconds, unless there is an `xAxis`. */
  x: readonly number[];
  traces: readonly Trace[];
  xAxis?: { label: string; format(x: number): string };
  /** For values of `x` that the axis' own format does not name well, such as weeks. */
  describeX?(x: number): string;
  /** The values' unit, or "%" for fractions that are to be shown as percentages. */
  unit?: string | null;
  format?(value: number): string;
  /** The axis starts at zero unless this is set, as it should be for a price. */
  fit?: boolean;
  /** Stacks bars or areas on one another. */
  stacked?: boolean;
  /** Draws a vertical rule at this `x`. */
  marker?: number;
  levels?: readonly Level[];
  height?: number;
  /** By default, all of `x`. */
  range?: readonly [number, number];
  /** Lets the reader drag over a range. */
  onZoom?(from: number, to: number): void;
  /** Hears which point the reader is at, and that they have clicked or tapped it. */
  onCursor?(index: number): void;
  onPick?(index: number): void;
}

const PALETTE_SIZE = 8;

export const paletteColor = (index: number): string => `series-${(index % PALETTE_SIZE) + 1}`;

export const colorOf = (trace: Trace, index: number): string => trace.color ?? paletteColor(index);

export function xFormatOf({ x, xAxis, describeX }: ChartSpec): (x: number) => string {
  return describeX ?? xAxis?.format ?? (x.every((time) => time % DAY === 0) ? date : dateTime);
}

export function describeValue({ format, unit }: ChartSpec, trace: Trace, index: number): string {
  const value = trace.values[index];
  if (typeof value !== "number") return UNKNOWN;
  if (trace.format) return trace.format(value, index);
  if (format) return format(value);
  return unit === "%" ? percent(value) : amount(value, unit);
}

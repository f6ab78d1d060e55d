import { isoTime } from "../../core/time.ts";
import { isValue, type Reading, STATUSES, statusOf } from "../grid/reading.ts";
import type { AnySeries, Sample } from "./model.ts";

export const POINT_STATUSES = [...STATUSES, "no-value", "error"] as const;

export type PointStatus = (typeof POINT_STATUSES)[number];

type Outcome = Sample["reading"];

export const hasValue = (reading: Outcome): reading is number | `${bigint}` =>
  typeof reading === "number" || isValue(reading as Reading);

/** As viem's `formatUnits`, for an integer that is text already: parsing it would take most of the time. */
function shiftPoint(integer: string, decimals: number): string {
  if (integer.startsWith("-")) return `-${shiftPoint(integer.slice(1), decimals)}`;
  const digits = integer.padStart(decimals + 1, "0");
  const point = digits.length - decimals;
  let end = digits.length;
  while (end > point && digits[end - 1] === "0") end--;
  return end > point ? `${digits.slice(0, point)}.${digits.slice(point, end)}` : digits.slice(0, point);
}

/** The shortest digits that give the same number back, and never an exponent. */
export function decimalText(value: number): string {
  const text = String(value);
  if (!text.includes("e")) return text;
  const [mantissa = "", exponent] = text.split("e");
  const shift = Number(exponent) - (mantissa.split(".")[1]?.length ?? 0);
  const digits = mantissa.replace(".", "");
  return shift < 0 ? shiftPoint(digits, -shift) : digits + "0".repeat(shift);
}

/** In whole units, as a decimal. It is exact, but for a derived series. */
export function valueText(reading: Outcome | undefined, { decimals }: AnySeries): string | null {
  if (reading === undefined || !hasValue(reading)) return null;
  return typeof reading === "number" ? decimalText(reading) : shiftPoint(reading, decimals ?? 0);
}

/** In whole units, as the nearest number. */
export function valueNumber(reading: Outcome | undefined, { decimals }: Pick<AnySeries, "decimals">): number | null {
  if (reading === undefined || !hasValue(reading)) return null;
  return typeof reading === "number" ? reading : Number(`${reading}e-${decimals}`);
}

export const rawText = (reading: Outcome | undefined): string | null =>
  typeof reading === "string" && hasValue(reading) ? reading : null;

export function pointStatus(reading: Outcome): PointStatus {
  if (typeof reading === "number") return "ok";
  return reading === "no-value" || reading === "error" ? reading : statusOf(reading);
}

/** A point as the API and the files give it. */
export function describeSample({ ts, block, reading }: Sample, series: AnySeries) {
  return {
    ts: isoTime(ts),
    block,
    status: pointStatus(reading),
    raw: rawText(reading),
    value: valueText(reading, series),
  };
}

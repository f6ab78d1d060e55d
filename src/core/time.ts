import { z } from "zod";
import { parseInstant } from "./instant.ts";

/** Times are whole Unix seconds, unless a name ends in `Ms`. */
export const MINUTE = 60;
export const HOUR = 3_600;
export const DAY = 86_400;

/** Later than anything that is ever due, and unlike `Infinity` it survives JSON. */
export const NEVER = 9_999_999_999;

export type Duration = `${number}${"s" | "m" | "h" | "d"}`;

const UNITS: Record<string, number> = { d: DAY, h: HOUR, m: MINUTE, s: 1 };

/**
 * The present, in whole Unix seconds.
 *
 * @example
 * const ageSeconds = nowSeconds() - event.ts;
 */
export const nowSeconds = (): number => Math.floor(Date.now() / 1000);

export const floorTo = (time: number, step: number): number => Math.floor(time / step) * step;

export const ceilTo = (time: number, step: number): number => Math.ceil(time / step) * step;

/** The date that was written last. `toISOString` is slow, and a series has many times of one day in a row. */
let lastDate = { day: Number.NaN, text: "" };

const twoDigits = (number: number): string => (number < 10 ? `0${number}` : `${number}`);

export function isoTime(time: number): string {
  const day = floorTo(time, DAY);
  if (day !== lastDate.day) lastDate = { day, text: new Date(day * 1000).toISOString().slice(0, 11) };
  const second = Math.floor(time - day);
  const [hour, minute] = [Math.floor(second / HOUR), Math.floor(second / MINUTE) % 60];
  return `${lastDate.text}${twoDigits(hour)}:${twoDigits(minute)}:${twoDigits(second % 60)}Z`;
}

/** From Unix microseconds. It has all six digits of the fraction, so that the text sorts as the time does. */
export function isoMicros(micros: number): string {
  const second = Math.floor(micros / 1e6);
  return `${isoTime(second).slice(0, -1)}.${String(micros - second * 1e6).padStart(6, "0")}Z`;
}

export const isoDay = (time: number): string => isoTime(time).slice(0, 10);

export const isoTimeOrNull = (time: number | null | undefined): string | null => (time == null ? null : isoTime(time));

/** Exact, in the largest unit that divides it: `90m`. */
export function formatDuration(seconds: number): string {
  const [unit, length] = Object.entries(UNITS).find(([, length]) => seconds % length === 0) ?? ["s", 1];
  return `${seconds / length}${unit}`;
}

/** Rounded for people, to the two largest units: `2d 5h`. */
export function describeDuration(seconds: number): string {
  let rest = Math.round(seconds);
  const parts = Object.entries(UNITS).map(([unit, length]) => {
    const count = Math.floor(rest / length);
    rest -= count * length;
    return count > 0 ? `${count}${unit}` : "";
  });
  const first = parts.findIndex(Boolean);
  return first < 0 ? "0s" : `${parts[first]} ${parts[first + 1] ?? ""}`.trim();
}

const DURATION_HINT = "expected a whole number and one unit out of s, m, h and d, such as 90m";

/** A duration that may be zero, as seconds. */
export const delay = z
  .string(DURATION_HINT)
  .regex(/^\d{1,9}[smhd]$/, DURATION_HINT)
  .transform((text) => Number.parseInt(text, 10) * (UNITS[text.slice(-1)] ?? 1));

export const duration = delay.refine((seconds) => seconds > 0, "expected a duration above zero");

const INSTANT_HINT =
  "expected an ISO date (2025-06-30), a date-time (2025-06-30T12:00:00Z) or Unix seconds or milliseconds";

/** An ISO date or date-time, in UTC unless it names a zone, or Unix seconds. */
export const instant = z
  .string(INSTANT_HINT)
  .transform(parseInstant)
  .pipe(z.number(INSTANT_HINT).min(0, "expected a time after 1970").max(NEVER, "expected a time before 2286"));

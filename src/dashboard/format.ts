// Every time is shown in UTC, as the data is cut by UTC days. An unknown figure is a dash, never a zero.
import { upperFirst, words } from "es-toolkit";

export const UNKNOWN = "–";

/** A decimal string is formatted from its digits, and never passes through a float. */
export type Numeric = number | string | null | undefined;

/** Unix seconds, or an ISO date or time. */
export type Time = number | string;

export const HOUR = 3_600;
export const DAY = 86_400;

export const toSeconds = (time: Time): number => (typeof time === "number" ? time : Date.parse(time) / 1000);

type Format = (value: number | string) => string;

const numberFormat = (options: Intl.NumberFormatOptions) =>
  new Intl.NumberFormat("en-US", { signDisplay: "negative", ...options }).format as Format;

/** Rounds to the nearest, but never up to a power of ten: 0.99996 is not 1. */
function rounding(options: Intl.NumberFormatOptions): Format {
  const [nearest, cut] = [numberFormat(options), numberFormat({ ...options, roundingMode: "trunc" })];
  return (value) => {
    const text = nearest(value);
    return /^0*10*$/.test(text.replace(/E.*|\D/g, "")) ? cut(value) : text;
  };
}

const compact = rounding({ notation: "compact", maximumSignificantDigits: 4 });
const scientific = rounding({ notation: "scientific", maximumSignificantDigits: 3 });
const fourDigits = rounding({ maximumSignificantDigits: 4 });
const eightDigits = rounding({
  maximumSignificantDigits: 8,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});
const fourPlaces = numberFormat({ minimumFractionDigits: 4, maximumFractionDigits: 4, roundingMode: "trunc" });
const twoDigits = numberFormat({ maximumSignificantDigits: 2, roundingMode: "trunc" });
const whole = numberFormat({ maximumFractionDigits: 0 });
const everyDigit = numberFormat({ maximumFractionDigits: 100 });

const isKnown = (value: Numeric): value is number | string => value != null && value !== "" && Number.isFinite(+value);

/** Drops the last digits of a float, which are only the noise of its arithmetic. */
const withoutNoise = (value: number): number => (Number.isInteger(value) ? value : Number(value.toPrecision(14)));

const superscript = (exponent: string): string =>
  exponent.replace("-", "⁻").replace(/\d/g, (digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹".charAt(Number(digit)));

function show(value: Numeric, format: Format, unit?: string | null): string {
  if (!isKnown(value)) return UNKNOWN;
  const text = format(typeof value === "number" ? withoutNoise(value) : value)
    .replace(/E(-?\d+)/, (_, exponent) => `×10${superscript(exponent)}`)
    .replace("-", "−");
  return unit ? `${text} ${unit}` : text;
}

const sizeOf = (value: number | string): number => Math.abs(Number(value));

/** With a power of ten where zeros would be too many to count. */
function inRange(format: Format): Format {
  return (value) => (sizeOf(value) >= 1e15 || (sizeOf(value) > 0 && sizeOf(value) < 1e-6) ? scientific : format)(value);
}

const short = inRange((value) => (sizeOf(value) >= 10_000 ? compact : fourDigits)(value));

/** `12.35K WETH`, `0.0125`, `5.9×10⁻⁸`. */
export const amount = (value: Numeric, unit?: string | null): string => show(value, short, unit);

/** `5K` where `amount` gives `5,000`, for a row of figures that should all read alike. */
export const abbreviated = (value: Numeric): string => show(value, inRange(compact));

/** For figures whose news is in the later digits, such as a share price. */
export const precise = (value: Numeric, unit?: string | null): string => show(value, inRange(eightDigits), unit);

/** Four places, cut and not rounded, and more of them where those would read as zero: `0.9999`, `0.00004`. */
export const fixed = (value: Numeric, unit?: string | null): string =>
  show(value, (known) => (sizeOf(known) > 0 && sizeOf(known) < 1e-4 ? twoDigits : fourPlaces)(known), unit);

/** `21,395,031`. */
export const count = (value: Numeric): string => show(value, whole);

/** `1 vault`, `2 vaults`. */
export const plural = (value: number, one: string, many = `${one}s`): string =>
  `${count(value)} ${value === 1 ? one : many}`;

/** Beyond this, a ratio says only that its divisor is dust. */
const MAX_PERCENT = 10_000;

/**
 * Of a fraction: 0.0525 is `5.25%`. It takes more digits where it would otherwise read as 0%, ±100% or `limit`
 * without being that.
 */
export function percent(value: Numeric, digits = 2, limit = 1): string {
  if (!isKnown(value)) return UNKNOWN;
  const hundredths = withoutNoise(Number(value) * 100);
  // A float takes a long row of nines for 1.
  if (hundredths === 100 && typeof value === "string" && value.startsWith("0.")) return "< 100%";
  if (hundredths > MAX_PERCENT) return `> ${count(MAX_PERCENT)}%`;
  if (hundredths < -MAX_PERCENT) return `< ${count(-MAX_PERCENT)}%`;
  if (Math.abs(hundredths) >= 1_000) return `${amount(hundredths)}%`;

  const limits = [-100, 0, 100, withoutNoise(limit * 100)].filter((one) => one !== hundredths);
  const texts = [0, 1, 2].map((more) => hundredths.toFixed(digits + more));
  const text = texts.find((one) => !limits.includes(Number(one)));
  if (text) return `${text.replace("-", "−")}%`;
  const nearest = Number(texts[0]);
  return nearest === 0 ? "≈ 0%" : `${hundredths < nearest ? "<" : ">"} ${amount(nearest)}%`;
}

/** Puts a plus before what `format` makes of a gain. */
export const signed = (value: number | null, format: (value: Numeric) => string = amount): string =>
  value !== null && value > 0 ? format(value).replace(/\d/, "+$&").replace("≈ +", "≈ ") : format(value);

/** With its thousands marked, and every digit kept. */
export const exact = (value: Numeric): string => (isKnown(value) ? everyDigit(value) : UNKNOWN);

/** `0x8335…2913`. */
export const shorten = (text: string, ends = 6): string =>
  text.length > 2 * ends + 1 ? `${text.slice(0, ends)}…${text.slice(-ends + 2)}` : text;

/** `order_accepted` and `orderAccepted` as `Order accepted`. */
export const sentenceCase = (name: string): string => upperFirst(words(name).join(" ").toLowerCase());

export const listed = (items: Iterable<string>): string => new Intl.ListFormat("en").format(items);

export const isoTime = (time: Time): string => `${new Date(toSeconds(time) * 1000).toISOString().slice(0, 19)}Z`;

const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

export function calendar(time: Time) {
  const iso = isoTime(time);
  const month = MONTHS[Number(iso.slice(5, 7)) - 1] as string;
  return { year: iso.slice(0, 4), month, day: Number(iso.slice(8, 10)), clock: iso.slice(11, 19) };
}

/** `5 Feb 2025`. */
export function date(time: Time | null | undefined): string {
  if (time === null || time === undefined) return UNKNOWN;
  const { day, month, year } = calendar(time);
  return `${day} ${month} ${year}`;
}

/** `5 Feb 2025, 14:00 UTC`, with seconds when there are some. */
export function dateTime(time: Time | null | undefined): string {
  if (time === null || time === undefined) return UNKNOWN;
  return `${date(time)}, ${calendar(time).clock.replace(/:00$/, "")} UTC`;
}

const UNITS = [
  ["day", DAY],
  ["hour", HOUR],
  ["minute", 60],
  ["second", 1],
] as const;

/** `2 days 5 hours`: the largest unit, and the next while it still matters. */
export function duration(seconds: number | null | undefined): string {
  if (seconds === null || seconds === undefined) return UNKNOWN;
  const index = UNITS.findIndex(([, length]) => seconds >= length);
  const [name, length] = UNITS[index] ?? UNITS[3];
  const [nextName, nextLength] = UNITS[index + 1] ?? UNITS[3];
  const [first, rest] = [Math.floor(seconds / length), Math.floor((seconds % length) / nextLength)];
  return index >= 0 && first < 10 && rest > 0
    ? `${plural(first, name)} ${plural(rest, nextName)}`
    : plural(first, name);
}

/** `hour` or `5 minutes`, to follow "each" or "every". */
export const periodName = (seconds: number): string => duration(seconds).replace(/^1 (\w+)$/, "$1");

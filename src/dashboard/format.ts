// Every time is shown in UTC, as the data is cut by UTC days. An unknown figure is a dash, never a zero.

export const UNKNOWN = "–";

/** A decimal string is accepted too, and loses precision only here, at the last step. */
export type Numeric = number | string | null | undefined;

/** Unix seconds, or an ISO date or time. */
export type Time = number | string;

export const HOUR = 3_600;
export const DAY = 86_400;

export const toSeconds = (time: Time): number => (typeof time === "number" ? time : Date.parse(time) / 1000);

const numberFormat = (options: Intl.NumberFormatOptions) =>
  new Intl.NumberFormat("en-US", { signDisplay: "negative", ...options }).format;

const compact = numberFormat({ notation: "compact", maximumSignificantDigits: 4 });
const scientific = numberFormat({ notation: "scientific", maximumSignificantDigits: 3 });
const fourDigits = numberFormat({ maximumSignificantDigits: 4 });
const eightDigits = numberFormat({ maximumSignificantDigits: 8 });
const whole = numberFormat({ maximumFractionDigits: 0 });

function show(value: Numeric, format: (value: number) => string, unit?: string | null): string {
  if (value === null || value === undefined || !Number.isFinite(Number(value))) return UNKNOWN;
  const text = format(Number(value)).replace("E", "e").replace(/^-/, "−");
  return unit ? `${text} ${unit}` : text;
}

const isExtreme = (value: number): boolean => value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e15);

function short(value: number): string {
  if (isExtreme(value)) return scientific(value);
  return Math.abs(value) >= 10_000 ? compact(value) : fourDigits(value);
}

/** `12.35K WETH`, `0.0125`, `5.9e-8`. */
export const amount = (value: Numeric, unit?: string | null): string => show(value, short, unit);

/** `5K` where `amount` gives `5,000`, for a row of figures that should all read alike. */
export const abbreviated = (value: Numeric): string =>
  show(value, (known) => (isExtreme(known) ? scientific(known) : compact(known)));

/** For figures whose news is in the later digits, such as a share price. */
export const precise = (value: Numeric, unit?: string | null): string =>
  show(value, (known) => (isExtreme(known) ? scientific(known) : eightDigits(known)), unit);

/** `21,395,031`. */
export const count = (value: Numeric): string => show(value, whole);

/** `1 vault`, `2 vaults`. */
export const plural = (value: number, one: string, many = `${one}s`): string =>
  `${count(value)} ${value === 1 ? one : many}`;

/** Of a fraction: 0.0525 is `5.25%`. */
export function percent(value: Numeric, digits = 2): string {
  return show(value, (fraction) => {
    const hundredths = fraction * 100;
    return `${Math.abs(hundredths) >= 1_000 ? short(hundredths) : hundredths.toFixed(digits).replace(/^-(?=[0.]+$)/, "")}%`;
  });
}

/** Puts a plus before what `format` makes of a gain. */
export const signed = (value: number | null, format: (value: Numeric) => string = amount): string =>
  `${value !== null && value > 0 ? "+" : ""}${format(value)}`;

/** A decimal string with its thousands marked, and every digit kept. */
export const exact = (value: string | null | undefined): string =>
  value?.replace(/\d+/, (digits) => BigInt(digits).toLocaleString("en-US")) ?? UNKNOWN;

/** `0x8335…2913`. */
export const shorten = (text: string, ends = 6): string =>
  text.length > 2 * ends + 1 ? `${text.slice(0, ends)}…${text.slice(-ends + 2)}` : text;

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

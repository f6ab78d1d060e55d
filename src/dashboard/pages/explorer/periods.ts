import { calendar, DAY, date, dateTime, HOUR, periodName } from "../../format.ts";

/** Divides time as the API's `interval` does. */
export interface Period {
  /** The value of that parameter. */
  parameter: string;
  /** Such as `hour` or `5 minutes`. */
  name: string;
  /** Of a month, roughly. */
  seconds: number;
  /** When the period that holds a time begins, or the one so many later. */
  startOf(time: number, later?: number): number;
  describe(start: number): string;
}

const UNIT_SECONDS: Record<string, number> = { s: 1, m: 60, h: HOUR, d: DAY, w: 7 * DAY, y: 365 * DAY };

export function secondsIn(length: string): number | undefined {
  const [, count, unit = ""] = /^(\d{1,9})([smhdwy])$/.exec(length) ?? [];
  return Number(count) * (UNIT_SECONDS[unit] ?? 0) || undefined;
}

export function every(seconds: number, origin = 0): Period {
  const clock = (time: number) => calendar(time).clock.slice(0, 5);
  return {
    parameter: `${seconds}s`,
    name: periodName(seconds),
    seconds,
    startOf: (time, later = 0) => origin + (Math.floor((time - origin) / seconds) + later) * seconds,
    describe(start) {
      if (seconds % DAY !== 0) return dateTime(start).replace(" UTC", ` to ${clock(start + seconds)} UTC`);
      return seconds === DAY ? date(start) : `${date(start)} to ${date(start + seconds - DAY)}`;
    },
  };
}

const FIRST_MONDAY = 4 * DAY;

const MONTH: Period = {
  parameter: "month",
  name: "month",
  seconds: 30 * DAY,
  startOf(time, later = 0) {
    const day = new Date(time * 1000);
    return Date.UTC(day.getUTCFullYear(), day.getUTCMonth() + later) / 1000;
  },
  describe: (start) => `${calendar(start).month} ${calendar(start).year}`,
};

/** What the reader can choose, by its name in the address. */
export const PERIODS: Record<string, Period> = {
  "1h": every(HOUR),
  "1d": every(DAY),
  week: { ...every(7 * DAY, FIRST_MONDAY), parameter: "week", name: "week" },
  month: MONTH,
};

/** The period that was asked for if the series' interval fits it, or else the finest that gives few enough points. */
export function periodFor(span: number, interval: number, maxPoints: number, asked?: string): Period {
  const fits = ({ seconds }: Period) => seconds > interval && (seconds % interval === 0 || seconds % DAY === 0);
  const chosen = PERIODS[asked ?? ""];
  if (chosen) return fits(chosen) ? chosen : every(interval);
  const periods = [every(interval), ...[every(HOUR), every(DAY)].filter(fits)];
  return periods.find(({ seconds }) => span / seconds <= maxPoints) ?? (periods.at(-1) as Period);
}

// The view that an address asks for.
import { parseInstant } from "../../../core/instant.ts";
import type { Aggregate } from "../../../sync/series/model.ts";
import { isoTime } from "../../format.ts";
import { PERIODS, secondsIn } from "./periods.ts";

export type Window = readonly [from: number, to: number];

export const RANGES = { "1d": "1D", "7d": "7D", "30d": "30D", "90d": "90D", "365d": "1Y", all: "All" };

export const AGGREGATES: Record<Aggregate, string> = {
  last: "Last",
  first: "First",
  min: "Lowest",
  max: "Highest",
  avg: "Average",
  sum: "Sum",
};

export interface View {
  from?: number;
  to?: number;
  /** In seconds. */
  range?: number;
  /** A name in `PERIODS`. */
  interval?: string;
  agg?: Aggregate;
  /** What the address has that cannot be followed, and why. */
  problems: string[];
}

const TIME_HINT = "is not a time such as 2025-06-30, 2025-06-30T12:00 or Unix seconds";

/** Times are read as the API reads them. */
export function viewOf(query: URLSearchParams): View {
  const problems: string[] = [];
  function read<Value>(name: string, hint: string, parse: (text: string) => Value | undefined): Value | undefined {
    const text = query.get(name)?.trim();
    const value = text ? parse(text) : undefined;
    if (text && value === undefined) problems.push(`${name}=${text} ${hint}.`);
    return value;
  }
  const time = (text: string) => [parseInstant(text)].find((seconds) => seconds >= 0);
  const oneOf = (name: string, known: object) =>
    read(name, `is none of ${Object.keys(known).join(", ")}`, (text) => Object.keys(known).find((one) => one === text));

  const view = {
    from: read("from", TIME_HINT, time),
    to: read("to", TIME_HINT, time),
    range: query.get("range") === "all" ? undefined : read("range", "is not a length such as 12h or 90d", secondsIn),
    interval: oneOf("interval", PERIODS),
    agg: oneOf("agg", AGGREGATES) as Aggregate | undefined,
    problems,
  };
  if ((view.from ?? 0) <= (view.to ?? Number.POSITIVE_INFINITY)) return view;
  problems.push(`to=${query.get("to")} is before from=${query.get("from")}.`);
  return { ...view, to: undefined };
}

/** An end that the view leaves open is a `range` from the other, or else that of the data, and moves on with it. */
export function windowOf({ from, to, range }: View, [first, last]: Window): Window {
  const end = to ?? (from !== undefined && range ? from + range : Math.max(last, from ?? last));
  return [from ?? (range ? Math.max(0, end - range) : Math.min(first, end)), end];
}

/** The parameters for a window, moved to lie within the history and widened to whole steps. */
export function addressOf([from, to]: Window, [first, last]: Window, step: number) {
  const span = Math.max(to - from, 2 * step);
  const start = Math.max(first, Math.min((from + to - span) / 2, last - span));
  const ends = { from: isoTime(Math.floor(start / step) * step), to: isoTime(Math.ceil((start + span) / step) * step) };
  return { range: null, ...(span >= last - first ? { from: null, to: null } : ends) };
}

import type { ComponentChildren } from "preact";
import { calendar, exact, shorten, UNKNOWN } from "../../../dashboard/format.ts";
import { href } from "../../../dashboard/route.ts";
import { Badge, type Tone } from "../../../dashboard/ui/layout.tsx";
import type { Column } from "../../../dashboard/ui/table.tsx";

/** An item of any list under `/v1/exchange/`. */
export type Item = Record<string, string | number | boolean | null | undefined>;

const TONES: Record<string, Tone> = {
  open: "good",
  partially_filled: "good",
  armed: "good",
  active: "good",
  match: "good",
  rejected: "warn",
  accepted: "warn",
  mismatch: "bad",
};

export const toneOf = (value: string): Tone => TONES[value] ?? "neutral";

const spoken = (value: string): string => value.replaceAll("_", " ");

/** The ledger pads its decimals with zeros. */
const trimmed = (decimal: string) => (decimal.includes(".") ? decimal.replace(/\.?0*$/, "") : decimal);

/** A party's hint says more to a reader than its fingerprint does. */
const briefly = (id: string) => shorten(id.replace(/(?<=::\w{6})\w+$/, "…"), 14);

const fourPlaces = new Intl.NumberFormat("en-US", {
  minimumFractionDigits: 4,
  signDisplay: "negative",
  maximumFractionDigits: 4,
}).format;

function column(show: (value: string) => ComponentChildren, numeric = false) {
  return (label: string, field: string): Column<Item> => ({
    label,
    numeric,
    cell: (item) => ((item[field] ?? null) === null ? UNKNOWN : show(String(item[field]))),
  });
}

export const text = column((value) => <span title={value}>{briefly(value)}</span>);

export const figure = column((value) => exact(trimmed(value)), true);

/** Money has up to sixteen places, which would hide the ones that matter. All of them are in the tooltip. */
export const rounded = column((value) => <span title={value}>{fourPlaces(Number(value))}</span>, true);

export const badge = column((value) => <Badge tone={toneOf(value)}>{spoken(value)}</Badge>);

export const time = column((value) => {
  const { day, month, clock } = calendar(value);
  return <time dateTime={value} title={value}>{`${day} ${month}, ${clock}`}</time>;
});

/** Leads to the same list, for that account alone. */
export const account = (list: string, field: string) =>
  column((value) => (
    <a href={href(["exchange", list], { account: value })} title={value}>
      {briefly(value)}
    </a>
  ))("Account", field);

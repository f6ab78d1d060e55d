import type { ComponentChildren } from "preact";
import { calendar, exact, fixed, sentenceCase, UNKNOWN } from "../../../dashboard/format.ts";
import { href } from "../../../dashboard/route.ts";
import { Id } from "../../../dashboard/ui/copy.tsx";
import { Badge, Fields, type Tone } from "../../../dashboard/ui/layout.tsx";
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

/** The engine's abbreviations. */
const NAMES = new Map(
  Object.entries({
    tp: "take profit",
    sl: "stop loss",
    adl: "auto deleveraging",
    tif: "time in force",
    gtc: "good till cancelled",
    ioc: "immediate or cancel",
    fok: "fill or kill",
    true: "yes",
  }),
);

const named = (value: string): string => sentenceCase(value.replace(/[a-z]+/g, (word) => NAMES.get(word) ?? word));

/** A party's hint says more to a reader than its fingerprint does. */
const endsOf = (id: string) => [id.includes("::") ? Math.min(id.indexOf("::") + 2, 24) : 10, 4] as const;

function column(show: (value: string) => ComponentChildren, numeric = false) {
  return (label: string, field: string): Column<Item> => ({
    label,
    numeric,
    cell: (item) => ((item[field] ?? null) === null ? UNKNOWN : show(String(item[field]))),
  });
}

export const text = column((value) => value);

export const word = column(named);

export const id = column((value) => <Id of={value} ends={endsOf(value)} />);

export const figure = column(exact, true);

/** Money has up to sixteen places, which would hide the ones that matter. All of them are in the tooltip. */
export const money = column((value) => <span title={value}>{fixed(value)}</span>, true);

export const badge = column((value) => <Badge tone={toneOf(value)}>{named(value)}</Badge>);

/** With why it was rejected or closed. */
export const status: Column<Item> = {
  label: "Status",
  cell: (item) => [
    badge("", "status").cell(item),
    item.reason && (
      <div key="reason" class="note reason-cell">
        {String(item.reason).replaceAll("_", " ")}
      </div>
    ),
  ],
};

/** Only the last record of a batch has one. */
export const signature: Column<Item> = {
  label: "Signature",
  cell: ({ sig, keyId }) =>
    sig
      ? [
          <Id key="sig" of={String(sig)} />,
          <div key="key" class="note">
            by {keyId}
          </div>,
        ]
      : UNKNOWN,
};

/** What a record of the log says, apart from what has a column. */
export const payload: Column<Item> = {
  label: "Details",
  wrap: true,
  cell(item) {
    const entries = Object.entries(item.payload ?? {}).filter(
      ([name, value]) => value !== null && value !== false && value !== item[name],
    );
    return (
      <Fields
        of={entries.map(([name, value]) => {
          const shown = typeof value === "string" ? value : JSON.stringify(value);
          if (/(_id|account)$/.test(name)) return [named(name), <Id key={name} of={shown} ends={endsOf(shown)} />];
          return [named(name), NAMES.get(shown) ?? shown];
        })}
      />
    );
  },
};

export const time = column((value) => {
  const { day, month, clock } = calendar(value);
  return <time dateTime={value} title={value}>{`${day} ${month}, ${clock}`}</time>;
});

/** Leads to the same list, for that account alone. */
export const account = (list: string, field: string) =>
  column((value) => <Id of={value} ends={endsOf(value)} href={href(["exchange", list], { account: value })} />)(
    "Account",
    field,
  );

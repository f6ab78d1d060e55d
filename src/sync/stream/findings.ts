import { mapValues, pickBy, sumBy, uniq, uniqBy } from "es-toolkit";
import { contains, intersect, type Range, type Ranges, size, subtract, union } from "../../core/ranges.ts";
import type { Audit } from "../../runtime/source.ts";

/** Numbered things, by their kind: `{ ledger: [[5, 9]], account: [[7, 8]] }`. */
export type Subjects = Record<string, Ranges>;

/** One thing that differs from upstream, such as `{ kind: "ledger", number: 5 }`. */
export interface Mismatch {
  kind: string;
  number: number;
  /** Public, like everything in `/health`. */
  text: string;
}

/** What one piece of an audit found. */
export interface Findings {
  /** How many things were compared. */
  checked?: number;
  /** What was compared. An earlier mismatch is cleared only once its subject is listed here and not found again. */
  compared?: Subjects;
  mismatches?: readonly Mismatch[];
  /** What could not be compared, and why. */
  unchecked?: readonly string[];
}

/** The findings of many pieces, in a form that stays small: every request reads the state that holds it. */
export interface Tally {
  checked: number;
  unchecked: string[];
  /** Everything that differs. */
  wrong: Subjects;
  /** The first few of them. */
  examples: Mismatch[];
}

export const EMPTY_TALLY: Tally = { checked: 0, unchecked: [], wrong: {}, examples: [] };

/** For `compared`: every number of a kind. */
export const ALL_NUMBERS: Ranges = [[0, Number.MAX_SAFE_INTEGER]];

const MAX_TEXTS = 40;
const MAX_TEXT_LENGTH = 600;
const MAX_RANGES = 2_000;

/** Joins neighbours until the list is short enough. That suspects too much, but never forgets a mismatch. */
function bounded(ranges: Ranges): Ranges {
  if (ranges.length <= MAX_RANGES) return ranges;
  const gaps = subtract([[ranges[0]?.[0] ?? 0, ranges.at(-1)?.[1] ?? 0]], ranges);
  const narrowest = gaps.toSorted((a, b) => a[1] - a[0] - (b[1] - b[0])).slice(0, ranges.length - MAX_RANGES);
  return union(ranges, narrowest);
}

export function unionSubjects(...all: Subjects[]): Subjects {
  const kinds = uniq(all.flatMap(Object.keys));
  return Object.fromEntries(kinds.map((kind) => [kind, union(...all.map((subjects) => subjects[kind] ?? []))]));
}

export function intersectSubjects(a: Subjects, b: Subjects): Subjects {
  return mapValues(a, (ranges, kind) => intersect(ranges, b[kind] ?? []));
}

export function mergeFindings(all: readonly Findings[]): Findings {
  return {
    checked: sumBy(all, ({ checked = 0 }) => checked),
    compared: unionSubjects(...all.map(({ compared = {} }) => compared)),
    mismatches: all.flatMap(({ mismatches = [] }) => mismatches),
    unchecked: all.flatMap(({ unchecked = [] }) => unchecked),
  };
}

export function addTallies(a: Tally, b: Tally): Tally {
  return {
    checked: a.checked + b.checked,
    unchecked: uniq([...a.unchecked, ...b.unchecked]).slice(0, MAX_TEXTS),
    wrong: mapValues(unionSubjects(a.wrong, b.wrong), bounded),
    examples: uniqBy([...a.examples, ...b.examples], ({ text }) => text).slice(0, MAX_TEXTS),
  };
}

export function addFindings(tally: Tally, { checked = 0, unchecked = [], mismatches = [] }: Findings): Tally {
  const byKind = Object.groupBy(mismatches, ({ kind }) => kind);
  return addTallies(tally, {
    checked,
    unchecked: unchecked.map((text) => text.slice(0, MAX_TEXT_LENGTH)),
    wrong: mapValues(byKind, (some = []) => some.map(({ number }): Range => [number, number + 1])),
    examples: mismatches.map((mismatch) => ({ ...mismatch, text: mismatch.text.slice(0, MAX_TEXT_LENGTH) })),
  });
}

/** Forgets the mismatches of subjects that have been compared again, or replaced. */
export function withoutSubjects<T extends Tally>(tally: T, settled: Subjects): T {
  const left = mapValues(tally.wrong, (ranges, kind) => subtract(ranges, settled[kind] ?? []));
  return {
    ...tally,
    wrong: pickBy(left, (ranges) => ranges.length > 0),
    examples: tally.examples.filter(({ kind, number }) => !contains(settled[kind] ?? [], number)),
  };
}

export const countWrong = ({ wrong }: Tally): number => size(Object.values(wrong).flat());

/** The tally as `/v1/status` gives it. Kinds that have no example left are named by their first number. */
export function describeTally({ at, checked, unchecked, wrong, examples }: Tally & { at: number }): Audit {
  const untold = Object.entries(wrong)
    .filter(([kind]) => !examples.some((example) => example.kind === kind))
    .map(([kind, ranges]) => `${size(ranges)} more differ, from ${kind} ${ranges[0]?.[0]} on.`);
  return { at, checked, unchecked, mismatches: [...examples.map(({ text }) => text), ...untold].slice(0, MAX_TEXTS) };
}

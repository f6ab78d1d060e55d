import { contains, intersect, type Range, type Ranges, subtract, union } from "../../core/ranges.ts";
import { isoTime } from "../../core/time.ts";
import type { Audit } from "../../runtime/source.ts";
import { countPoints, rangesOf, samplePoints } from "./grid.ts";
import type { Point } from "./point-table.ts";
import { type GridAudit, type GridState, storedPoints, withoutFindings } from "./state.ts";

export interface Comparison {
  ts: number;
  /** Whether any endpoint could be asked. */
  checked: boolean;
  /** Why some endpoint could not. */
  unchecked: string[];
  difference: string | null;
  /** A majority of the endpoints agree with what is stored. */
  upheld?: boolean;
  /** A majority of the endpoints agree on this instead. */
  replacement?: Point;
}

/** The progress row is read with every request, so it keeps only this many texts of each kind. */
const MAX_TEXTS = 10;

/** Faults come in runs, so this many points on each side of one that was settled are compared too. */
const NEIGHBOURS = 16;

/** Joins the audit under way, if there is one. */
export function startAudit(last: GridAudit | null, points: Ranges, now: number, reportOnly: boolean): GridAudit {
  if (last?.left.length) return { ...last, left: union(last.left, points) };
  return { wrong: [], findings: [], ...last, at: now, left: points, checked: 0, unchecked: [], reportOnly };
}

/** A cycle compares the newest point, others drawn at random, and some of those that were disputed before. */
export function startCycleAudit(state: GridState, count: number, now: number): GridState {
  const { interval, audit } = state;
  const stored = subtract(storedPoints(state), state.rereads);
  const end = stored.at(-1)?.[1];
  const newest = end !== undefined && count > 1 ? rangesOf([end - interval], interval) : [];
  const drawn = samplePoints(subtract(stored, newest), interval, count - newest.length);
  const points = union(newest, drawn, samplePoints(audit?.wrong ?? [], interval, NEIGHBOURS));
  return points.length > 0 ? { ...state, audit: startAudit(audit, points, now, false) } : state;
}

/** `gone` are the instants that should have had a row, and had none. */
export function withComparisons(
  state: GridState,
  audit: GridAudit,
  compared: readonly Comparison[],
  gone: readonly number[],
): GridState {
  const { interval } = state;
  const absent = gone.map((ts): Comparison => ({ ts, checked: true, unchecked: [], difference: "the row is gone." }));
  const comparisons = [...compared, ...absent];
  const toRanges = (some: readonly Comparison[]) =>
    rangesOf(
      some.map(({ ts }) => ts),
      interval,
    );
  const around = (some: readonly Comparison[]) =>
    union(some.map(({ ts }): Range => [ts - NEIGHBOURS * interval, ts + (NEIGHBOURS + 1) * interval]));

  const upheld = comparisons.filter((one) => one.upheld);
  const replaced = comparisons.filter(({ replacement }) => replacement && !audit.reportOnly);
  const { wrong, findings } = withoutFindings(audit, toRanges([...upheld, ...replaced]));
  const disputed = comparisons.filter(
    (one) => one.difference && !one.upheld && !replaced.includes(one) && !contains(wrong, one.ts),
  );
  const neighbours = union(intersect(around(replaced), storedPoints(state)), intersect(around(upheld), wrong));
  const found = disputed.map(({ ts, difference }) => ({ ts, text: `At ${isoTime(ts)}, ${difference}` }));
  return {
    ...state,
    rereads: audit.reportOnly ? state.rereads : union(state.rereads, toRanges(absent)),
    audit: {
      ...audit,
      left: subtract(union(audit.left, neighbours), toRanges(comparisons)),
      checked: audit.checked + comparisons.filter(({ checked }) => checked).length,
      unchecked: [...audit.unchecked, ...comparisons.flatMap(({ unchecked }) => unchecked)].slice(0, MAX_TEXTS),
      wrong: union(wrong, toRanges(disputed)),
      findings: [...findings, ...found].slice(0, MAX_TEXTS),
    },
  };
}

export function describeAudit({ at, left, checked, unchecked, wrong, findings }: GridAudit, interval: number): Audit {
  const unlisted = countPoints(wrong, interval) - findings.length;
  const mismatches = findings.map(({ text }) => text);
  if (unlisted > 0) mismatches.push(`${unlisted} more points differ.`);
  const pending = left.length > 0 ? [`${countPoints(left, interval)} points have not been compared yet.`] : [];
  return { at, checked, unchecked: [...unchecked, ...pending], mismatches };
}

export function auditFault({ wrong, findings }: GridAudit, interval: number): string | undefined {
  const [from, to] = [wrong[0]?.[0], wrong.at(-1)?.[1]];
  if (from === undefined || to === undefined) return undefined;
  const repair = `tidemark run --force --from ${isoTime(from)} --to ${isoTime(to - interval)}`;
  const count = countPoints(wrong, interval);
  const found = `The audit found ${count} stored ${count === 1 ? "point" : "points"} that a node disputes.`;
  return [found, findings[0]?.text, `To read again: ${repair}`].filter(Boolean).join(" ");
}

import { contains, type Ranges, subtract, union } from "../../core/ranges.ts";
import { isoTime } from "../../core/time.ts";
import type { Audit } from "../../runtime/source.ts";
import { countPoints, rangesOf } from "./grid.ts";

/** The latest audit of a grid, and what any audit has found that no re-read has settled. */
export interface GridAudit {
  at: number;
  /** Points still to compare. */
  left: Ranges;
  checked: number;
  unchecked: string[];
  /** Points that differ from what a node says. */
  wrong: Ranges;
  /** How the first few of them differ. */
  findings: Finding[];
}

export interface Finding {
  ts: number;
  text: string;
}

export interface Comparison {
  ts: number;
  /** Whether any endpoint could be asked. */
  checked: boolean;
  /** Why some endpoint could not. */
  unchecked: string[];
  difference: string | null;
}

/** The progress row is read with every request, so it keeps only this many texts of each kind. */
const MAX_TEXTS = 10;

/** Joins the audit under way, if there is one. */
export function startAudit(last: GridAudit | null, points: Ranges, now: number): GridAudit {
  if (last?.left.length) return { ...last, left: union(last.left, points) };
  return { wrong: [], findings: [], ...last, at: now, left: points, checked: 0, unchecked: [] };
}

export function withComparisons(audit: GridAudit, comparisons: readonly Comparison[], interval: number): GridAudit {
  const pointsOf = (some: readonly Comparison[]) =>
    rangesOf(
      some.map(({ ts }) => ts),
      interval,
    );
  const differing = comparisons.filter(({ ts, difference }) => difference && !contains(audit.wrong, ts));
  const findings = differing.map(({ ts, difference }) => ({ ts, text: `At ${isoTime(ts)}, ${difference}` }));
  return {
    at: audit.at,
    left: subtract(audit.left, pointsOf(comparisons)),
    checked: audit.checked + comparisons.filter(({ checked }) => checked).length,
    unchecked: [...audit.unchecked, ...comparisons.flatMap(({ unchecked }) => unchecked)].slice(0, MAX_TEXTS),
    wrong: union(audit.wrong, pointsOf(differing)),
    findings: [...audit.findings, ...findings].slice(0, MAX_TEXTS),
  };
}

/** Only a re-read clears a mismatch: a later audit that agrees may have asked the node that was wrong. */
export function withRepairs(audit: GridAudit, reread: Ranges): GridAudit {
  const findings = audit.findings.filter(({ ts }) => !contains(reread, ts));
  return { ...audit, wrong: subtract(audit.wrong, reread), findings };
}

export function describeAudit({ at, checked, unchecked, wrong, findings }: GridAudit, interval: number): Audit {
  const untold = countPoints(wrong, interval) - findings.length;
  const mismatches = [...findings.map(({ text }) => text), ...(untold > 0 ? [`${untold} more points differ.`] : [])];
  return { at, checked, unchecked, mismatches };
}

export function auditFault({ wrong, findings }: GridAudit, interval: number): string | undefined {
  const [from, to] = [wrong[0]?.[0], wrong.at(-1)?.[1]];
  if (from === undefined || to === undefined) return undefined;
  const repair = `tidemark run --force --from ${isoTime(from)} --to ${isoTime(to - interval)}`;
  const count = countPoints(wrong, interval);
  const found = `The audit found ${count} stored ${count === 1 ? "point" : "points"} that a node disputes.`;
  return [found, findings[0]?.text, `To read again: ${repair}`].filter(Boolean).join(" ");
}

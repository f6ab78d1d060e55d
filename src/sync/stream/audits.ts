import { compact, isEqual } from "es-toolkit";
import type { Command } from "../../core/commands.ts";
import { RefusedError } from "../../core/errors.ts";
import { between, intersect, type Range, type Ranges, size, union } from "../../core/ranges.ts";
import type { Audit } from "../../runtime/source.ts";
import { type StreamState, streamStatus } from "./state.ts";

export type Findings = Omit<Audit, "at">;

/** An audit under way. */
export interface AuditChore {
  name: "audit";
  /** The positions still to compare. */
  todo: Ranges;
  /** It covers whatever an earlier audit can have found, so it alone can show that a mismatch is gone. */
  whole: boolean;
  found: Findings;
  /** The source's own note of how far it has come, once `todo` no longer says. */
  carry?: unknown;
}

export const NOTHING_FOUND: Findings = { checked: 0, unchecked: [], mismatches: [] };

/** Positions that each cycle compares. */
const CYCLE_SAMPLE = 200;

/** The findings live in the progress row, which every request reads. */
const MAX_LISTED = 40;
const MAX_LINE_LENGTH = 600;

export function together(...all: Partial<Findings>[]): Findings {
  const listed = (lines: string[]) =>
    [...new Set(lines.map((line) => line.slice(0, MAX_LINE_LENGTH)))].slice(0, MAX_LISTED);
  return {
    checked: all.reduce((sum, { checked = 0 }) => sum + checked, 0),
    unchecked: listed(all.flatMap(({ unchecked = [] }) => unchecked)),
    mismatches: listed(all.flatMap(({ mismatches = [] }) => mismatches)),
  };
}

/** Half from the newest positions, where a rewritten upstream shows first, and half from anywhere. */
function sampleOf(ranges: Ranges, count: number): Ranges {
  const [first = 0] = ranges[0] ?? [];
  const [, end = 0] = ranges.at(-1) ?? [];
  if (size(ranges) <= count) return ranges;
  const newest = Math.ceil(count / 2);
  const anywhere = first + Math.floor(Math.random() * (end - first - count));
  return intersect(ranges, union(between(anywhere, anywhere + count - newest), between(end - newest, end)));
}

/** The stored part of a range that an operator named. */
export function storedPart(state: StreamState, range: Range): Ranges {
  const part = intersect(streamStatus(state).coverage.stored, [range]);
  if (part.length === 0) throw new RefusedError(`Nothing is stored from ${range[0]} to ${range[1] - 1}.`);
  return part;
}

export function auditOf(state: StreamState, { range, sample }: Omit<Command & { name: "audit" }, "name">): AuditChore {
  const wanted = range ? storedPart(state, range) : streamStatus(state).coverage.stored;
  const todo = sample ? sampleOf(wanted, sample) : wanted;
  return { name: "audit", todo, whole: !range && !sample, found: NOTHING_FOUND };
}

export const cycleAudit = (state: StreamState): AuditChore => auditOf(state, { sample: CYCLE_SAMPLE });

export const isUnbegun = ({ found }: AuditChore): boolean => isEqual(found, NOTHING_FOUND);

/** The queue once the tables have been made anew. An audit that has compared the old ones is dropped. */
export function auditsAnew(first: AuditChore | undefined, queued: readonly AuditChore[]): AuditChore[] {
  return compact([first, ...queued.filter(isUnbegun)]);
}

export function concluded({ whole, found }: AuditChore, previous: Audit | null, at: number): Audit {
  return { at, ...together({ mismatches: whole ? [] : previous?.mismatches }, found) };
}

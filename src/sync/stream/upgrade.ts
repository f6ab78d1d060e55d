// Reads the state of a stream as version 1 stored it. Each source adds its own fields and jobs.
import { between, type Ranges, subtract, union } from "../../core/ranges.ts";
import type { Audit } from "../../runtime/source.ts";
import { newAudit } from "./audit.ts";
import { addFindings, EMPTY_TALLY, type Mismatch } from "./findings.ts";
import { emptyState, type Loss, newRebuild, type StreamState } from "./state.ts";

export interface StreamStateV1<Job = { name: string }>
  extends Pick<StreamState, "cursor" | "through" | "head" | "confirmedAt" | "chasing" | "fault" | "notice"> {
  start: number;
  lost: Loss[];
  audit: Audit | null;
  chores: Job[];
  audits: { todo: Ranges; whole: boolean }[];
  /** The tables were being emptied and filled in place. */
  rebuilding: boolean;
}

/** @param subjectOf What a mismatch is about, which version 1 kept only as a sentence. */
export function upgradeStreamState(
  old: StreamStateV1,
  filters: readonly string[],
  subjectOf: (text: string) => Omit<Mismatch, "text">,
): StreamState {
  // The state of a user's own source lacked the four fields that have defaults here.
  const { start, cursor, through, head, confirmedAt, chasing, lost, audit } = old;
  const { fault = null, notice = null, chores = [], audits = [] } = old;
  const stored = subtract(between(start, cursor + 1), union(lost.map(({ range }) => range)));
  const mismatches = audit?.mismatches.map((text) => ({ ...subjectOf(text), text }));
  const wantsRebuild = old.rebuilding || chores.some(({ name }) => name === "rebuild");
  return {
    ...emptyState(start),
    cursor,
    through,
    head,
    confirmedAt,
    chasing,
    lost,
    fault,
    notice,
    coverage: Object.fromEntries(filters.map((filter) => [filter, stored])),
    tables: old.rebuilding ? "partial" : "current",
    rebuild: wantsRebuild ? newRebuild() : null,
    // An audit under way starts over.
    audits: audits.map(({ todo, whole }) => newAudit(whole ? stored : todo, whole)),
    audit: audit && { at: audit.at, ...addFindings(EMPTY_TALLY, { ...audit, mismatches }) },
  };
}

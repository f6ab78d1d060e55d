import { isSubset } from "es-toolkit";
import { between, size, union } from "../../core/ranges.ts";
import type { SyncStatus } from "../../runtime/source.ts";
import { coverageBehindCursor, pendingRereads, type Wanted } from "./coverage.ts";
import { countWrong, describeTally } from "./findings.ts";
import { placedPositions, positionsOfKeys } from "./placement.ts";
import type { StreamState } from "./state.ts";

/**
 * Whether the tables were made from every wanted filter. One that returns to the config may have its events only in the
 * log.
 */
function areTablesWhole({ tables, tablesVersion }: StreamState, { filters }: Wanted): boolean {
  return tables === "current" && isSubset(tablesVersion?.filters ?? filters, filters);
}

interface Described {
  unit?: string;
  log: { keysPerPosition?: number };
}

/** Undefined if no file of the archive is known to be damaged. */
export function describeDamage({ placement }: StreamState, { unit = "position", log }: Described): string | undefined {
  const [first] = positionsOfKeys(placement.damaged, log.keysPerPosition ?? 1);
  if (!first) return undefined;
  const what = log.keysPerPosition === 0 ? "the whole log" : `every ${unit} from ${first[0]} to ${first[1] - 1}`;
  return `A file of the archive is missing or damaged, so nothing can be rebuilt. Put it back, or reread ${what}.`;
}

/**
 * The stream's freshness and coverage. The tables count, not the log: outdated ones are stale whatever the log holds.
 */
export function streamStatus(state: StreamState, wanted: Wanted, stream: Described): SyncStatus {
  const { unit = "position", log } = stream;
  const { cursor, head, tables, rebuild } = state;
  const rereads = pendingRereads(state, wanted);
  const { stored, missing: holes, lost } = coverageBehindCursor(state, wanted);
  const missing = union(holes, between(cursor + 1, (head ?? cursor) + 1));

  const isWhole = areTablesWhole(state, wanted);
  const rebuilt = Math.max(0, rebuild?.checkpoint.cursor ?? 0);
  const rebuilding = isWhole && !rebuild ? undefined : `Rebuilding: ${unit} ${rebuilt} of ${cursor}.`;
  const hole = holes[0] && `Every ${unit} from ${holes[0][0]} to ${holes[0][1] - 1} is still to be read.`;
  const underway = hole ?? (isWhole ? undefined : rebuilding);
  const dueAt = underway ? null : state.confirmedAt;

  const isArchiveOutdated = state.placement.stale.length > 0 || rebuild !== null || state.appendOnly?.isOutdated;
  const audit = state.audit && describeTally(state.audit);
  const wrong = state.audit ? countWrong(state.audit) : 0;
  return {
    through: underway ? null : state.through,
    dueAt,
    missing: head === null ? null : size(missing),
    complete: dueAt !== null && missing.length + lost.length + rereads.length + state.placement.damaged.length === 0,
    fault:
      describeDamage(state, stream) ??
      state.fault ??
      (wrong > 0 ? `The audit found ${wrong} mismatches: ${audit?.mismatches[0]}` : undefined),
    underway,
    rebuilding,
    partial: tables === "partial" ? rebuilding : undefined,
    rereading: rereads,
    position: { cursor: stored.length + lost.length + holes.length > 0 ? cursor : null, head },
    finalized: state.finalized,
    finalThrough: state.finalized === null ? undefined : (state.finalTime?.through ?? null),
    archivedThrough: isArchiveOutdated ? null : (state.placement.archivedTime ?? null),
    reorgs: state.reorgs,
    rebuiltTo: rebuilding ? rebuilt : undefined,
    coverage: { stored, missing, lost, ...placedPositions(state.placement, stored, log.keysPerPosition ?? 1) },
    audit,
  };
}

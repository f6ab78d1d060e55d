import { mapValues } from "es-toolkit";
import { contains, intersect, type Ranges, subtract, union } from "../../core/ranges.ts";
import { rangesOf } from "./grid.ts";

/** A block and its timestamp. */
export interface BlockTime {
  block: number;
  time: number;
}

/** The newest block seen. */
export interface Head extends BlockTime {
  /** Points up to this time are final, and may be read. */
  horizon: number;
  finalizedBlock?: number;
}

/** The first block after a stored point. While the chain still has it, that point and all before it stand. */
export interface Anchor {
  ts: number;
  block: number;
  hash: string;
}

/** Where a series' blocks lie in time. */
export interface Span {
  /** The first block to read: the start block, or the deployment. Null while that could not be found. */
  firstBlock: number | null;
  /** Points from this time on are wanted. */
  from: number;
  /** Points from this time on are not. Null while the end block, if there is one, lies ahead. */
  until: number | null;
  /**
   * Set when `from` is not the time of the first block, because that block lies `ahead`; or is `unknown`, and only
   * current values are being read; or is `impossible` on this chain, as `GridState.spanFault` explains.
   */
  provisional?: "ahead" | "unknown" | "impossible";
}

/** Series that joined the config together, and so have the same points stored. */
export interface SeriesGroup {
  /** History that was already due at this time is due from this time. Zero for the series of the first sync. */
  addedAt: number;
  /** By `Series.coverageKey`. Null until the chain has been asked. */
  spans: Record<string, Span | null>;
  /** Points whose rows hold a reading of every member that is active at their block. */
  stored: Ranges;
  /** Points that the group lacks, and that an operator has given up on. */
  lost: Ranges;
}

/** Points that some series lacked when their blocks were changed in the config. Those now left out are lost. */
export interface Abandoned {
  /** Of `Series.key`. */
  keys: string[];
  points: Ranges;
}

/** The latest audit of a grid, and what any audit has found that is not settled yet. */
export interface GridAudit {
  at: number;
  /** Points still to compare. */
  left: Ranges;
  checked: number;
  unchecked: string[];
  /** Points that differ from what a node says. */
  wrong: Ranges;
  /** How the first few of the wrong points differ. */
  findings: { ts: number; text: string }[];
  /** An operator asked for this audit, and it replaces no point. */
  reportOnly?: boolean;
}

export interface GridState {
  interval: number;
  /** How long after its instant a point falls due. */
  finalitySeconds: number;
  groups: SeriesGroup[];
  abandoned: Abandoned[];
  /** Whether the first sync has ever ended. */
  synced: boolean;
  head: Head | null;
  /** Oldest first, and further apart the older they are. */
  anchors: Anchor[];
  /** Missing points in these ranges could not be read. They wait for `retryAt`, so that they hold back no others. */
  failed: Ranges;
  retryAt: number;
  retries: number;
  /** The latest reason for `failed`, or for a span that is unknown. */
  failure: string | null;
  /** Why a span is impossible. */
  spanFault: string | null;
  /** Why the chain's clock cannot be squared with ours. */
  clockFault: string | null;
  /** Stored points that are to be read again, from scratch. */
  rereads: Ranges;
  /** Those of `rereads` whose blocks a reorg may have replaced. */
  reorged: Ranges;
  audit: GridAudit | null;
  /** A hash of the rows in the `series` table. */
  catalogue: string | null;
}

export function emptyState(interval: number): GridState {
  return {
    interval,
    finalitySeconds: 0,
    groups: [],
    abandoned: [],
    synced: false,
    head: null,
    anchors: [],
    failed: [],
    retryAt: 0,
    retries: 0,
    failure: null,
    spanFault: null,
    clockFault: null,
    rereads: [],
    reorged: [],
    audit: null,
    catalogue: null,
  };
}

/** The points that have a row. */
export const storedPoints = (state: GridState): Ranges => union(...state.groups.map(({ stored }) => stored));

/** Whether the length of the series' history is not known. */
export const isUnplaced = (span: Span | null): boolean =>
  !span || span.provisional === "unknown" || span.provisional === "impossible";

export function spanOf(state: GridState | null, { coverageKey }: { coverageKey: string }): Span | null {
  return state?.groups.find(({ spans }) => coverageKey in spans)?.spans[coverageKey] ?? null;
}

export function withSpans(state: GridState, found: ReadonlyMap<string, Span>): GridState {
  const groups = state.groups.map((group) => ({
    ...group,
    spans: mapValues(group.spans, (span, coverageKey) => found.get(coverageKey) ?? span),
  }));
  return { ...state, groups };
}

/** The audit without its findings about these points. */
export function withoutFindings(audit: GridAudit, points: Ranges): GridAudit {
  const findings = audit.findings.filter(({ ts }) => !contains(points, ts));
  return { ...audit, wrong: subtract(audit.wrong, points), findings };
}

/** Sampling a point settles it for every series, whichever of them it was missing from. */
export function withOutcomes(state: GridState, stored: readonly number[], failed: readonly number[]): GridState {
  const done = rangesOf(stored, state.interval);
  return {
    ...state,
    groups: state.groups.map((group) => ({
      ...group,
      stored: union(group.stored, done),
      lost: subtract(group.lost, done),
    })),
    rereads: subtract(state.rereads, done),
    reorged: subtract(state.reorged, done),
    audit: state.audit && withoutFindings(state.audit, intersect(state.rereads, done)),
    failed: union(subtract(state.failed, done), rangesOf(failed, state.interval)),
  };
}

export function isActive(
  series: Record<"startBlock" | "endBlock", number | null>,
  span: Span | null,
  block: number,
): boolean {
  return block >= (span?.firstBlock ?? series.startBlock ?? 0) && block <= (series.endBlock ?? block);
}

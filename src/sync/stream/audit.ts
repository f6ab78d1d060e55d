import { compact, randomInt, uniq } from "es-toolkit";
import { BudgetSpentError, messageOf, OutageError, PlatformLimitError, RefusedError } from "../../core/errors.ts";
import { between, intersect, type Range, type Ranges, size, subtract, union } from "../../core/ranges.ts";
import { nowSeconds } from "../../core/time.ts";
import { DamagedFileError } from "../../store/archive/table-archive.ts";
import { FencedError, StoreError } from "../../store/errors.ts";
import { affordablePieces } from "./affordable-pieces.ts";
import { storedForSameFilters, storedPositions, type Wanted } from "./coverage.ts";
import { type AuditPiece, type AuditTrigger, type StreamDefinition, type StreamStep, unitOf } from "./definition.ts";
import { HistoryGoneError } from "./errors.ts";
import { LostEventsError, readLimit } from "./event-log.ts";
import {
  addFindings,
  addTallies,
  countWrong,
  EMPTY_TALLY,
  type Findings,
  intersectSubjects,
  unionSubjects,
  withoutSubjects,
} from "./findings.ts";
import { readRange } from "./ingest.ts";
import { isKnownDamage } from "./placement.ts";
import type { AuditJob, StreamState } from "./state.ts";

/** Positions that each cycle compares. */
const CYCLE_SAMPLE = 200;

/** New events wait while an audit has its turn. */
const TURN_MS = 250;

/** Half from the newest positions, where a rewritten upstream shows first, and half from anywhere. */
function sample(ranges: Ranges, count: number): Ranges {
  if (size(ranges) <= count) return ranges;
  const [first = 0] = ranges[0] ?? [];
  const [, end = 0] = ranges.at(-1) ?? [];
  const newest = Math.ceil(count / 2);
  const anywhere = randomInt(first, end - count);
  return intersect(ranges, union(between(anywhere, anywhere + count - newest), between(end - newest, end)));
}

/** The stored part of a range that an operator named. */
export function storedPart(state: StreamState, wanted: Wanted, range: Range): Ranges {
  const part = intersect(storedPositions(state, wanted), [range]);
  if (part.length === 0) throw new RefusedError(`Nothing is stored from ${range[0]} to ${range[1] - 1}.`);
  return part;
}

export function newAudit(todo: Ranges, whole = false): AuditJob {
  return { todo, whole, found: null, revisited: {} };
}

function standardAudit(state: StreamState, wanted: Wanted, trigger: AuditTrigger): AuditJob | null {
  const stored = storedPositions(state, wanted);
  switch (trigger.cause) {
    case "cycle":
      return stored.length > 0 ? newAudit(sample(stored, CYCLE_SAMPLE)) : null;
    case "rebuild":
      // Whether the rebuild has cured what an audit found is for another audit to say.
      return state.audit && countWrong(state.audit) > 0 ? newAudit(stored, true) : null;
    case "command": {
      const named = trigger.range ? storedPart(state, wanted, trigger.range) : stored;
      return newAudit(trigger.sample ? sample(named, trigger.sample) : named, !trigger.range && !trigger.sample);
    }
  }
}

export function planAudit<Event, State extends StreamState>(
  definition: StreamDefinition<Event, State>,
  state: State,
  wanted: Wanted,
  trigger: AuditTrigger,
): AuditJob[] {
  const standard = standardAudit(state, wanted, trigger);
  return compact([definition.planAudit ? definition.planAudit(standard, trigger, state) : standard]);
}

/** The queue once the tables have been replaced. A whole audit that has begun on the old ones starts over. */
export function auditsAfterRebuild<Event, State extends StreamState>(
  definition: StreamDefinition<Event, State>,
  state: State,
  wanted: Wanted,
): AuditJob[] {
  const plan = (cause: "rebuild" | "command") => planAudit(definition, state, wanted, { cause });
  const [first, ...later] = state.audits;
  if (!first?.found) return [...plan("rebuild"), ...state.audits];
  return first.whole ? [...plan("command"), ...later] : [first, ...plan("rebuild"), ...later];
}

/** Compares the stored events of the range's first positions with upstream's. */
export async function compareLog<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  positions: Range,
  maxEvents?: number,
): Promise<{ findings: Findings; until: number }> {
  const { log, db, budget, state, wanted } = step;
  const { range, filters } = storedForSameFilters(state, wanted, positions);
  const [from, to] = range;
  const kind = unitOf(step.definition);
  try {
    const page = await readRange(step, { cursor: from - 1, hash: null }, to - 1, filters, maxEvents);
    const { events: stored, until } = await log.readPositions(db, [from, page.cursor + 1], readLimit(budget));
    const fresh = page.events.filter((event) => log.position(event) < until);
    // The stored events of any other filter go to both sides, as they would stay in a reread.
    const events = log.merge(stored, fresh, filters);
    const ours = Map.groupBy(stored, (event) => log.position(event));
    const theirs = Map.groupBy(events, (event) => log.position(event));
    const withEvents = uniq([...ours.keys(), ...theirs.keys()]);
    const mismatches = withEvents
      .filter((number) => !log.same(ours.get(number) ?? [], theirs.get(number) ?? []))
      .map((number) => ({ kind, number, text: `${kind} ${number}: its stored events differ from the network's` }));
    const compared = { [kind]: between(from, until) };
    return { findings: { checked: Math.max(1, withEvents.length), compared, mismatches }, until };
  } catch (error) {
    if (!(error instanceof HistoryGoneError || error instanceof OutageError)) throw error;
    const until = error instanceof HistoryGoneError ? Math.min(to, Math.max(from + 1, error.oldest)) : to;
    return { findings: { unchecked: [`${kind} ${from}: through ${until - 1}, ${error.message}`] }, until };
  }
}

async function auditLog<Event, State extends StreamState>(
  { todo }: AuditJob,
  step: StreamStep<Event, State>,
): Promise<AuditPiece> {
  if (!todo[0]) return { findings: {}, rest: null };
  const { findings, until } = await step.compareLog(todo[0]);
  const left = subtract(todo, between(0, until));
  return { findings, rest: left.length > 0 ? { todo: left } : null };
}

/** A failure of our own side says nothing of upstream. It ends the step, and the next one repeats the piece. */
export const isOurFailure = (error: unknown): boolean =>
  [BudgetSpentError, PlatformLimitError, FencedError, StoreError, LostEventsError, DamagedFileError].some(
    (type) => error instanceof type,
  );

async function auditPiece<Event, State extends StreamState>(step: StreamStep<Event, State>, queued: AuditJob) {
  const { driver, definition, host } = step;
  const unit = unitOf(definition);
  const stored = storedPositions(step.state, step.wanted);
  const suspects = step.state.audit?.wrong ?? {};
  // Every audit goes back to the positions that were found wrong before.
  const todo = intersect(queued.found ? queued.todo : union(queued.todo, suspects[unit] ?? []), stored);
  const job = { ...queued, todo };

  const { findings, writes, rest } = await (driver.audit?.(job, step) ?? auditLog(job, step)).catch(
    (error: unknown): AuditPiece => {
      // Known damage must not keep the audit in the queue.
      const isKnown = error instanceof DamagedFileError && isKnownDamage(step.state.placement, error.range);
      if (isOurFailure(error) && !isKnown) throw error;
      return { findings: { unchecked: [`The audit ended early: ${messageOf(error)}`] }, rest: null };
    },
  );
  const mismatches = findings.mismatches?.map((mismatch) => ({ ...mismatch, text: host.redact(mismatch.text) })) ?? [];
  const unchecked = findings.unchecked?.map(host.redact);
  const found = addFindings(job.found ?? EMPTY_TALLY, { ...findings, mismatches, unchecked });
  const revisited = unionSubjects(job.revisited, intersectSubjects(findings.compared ?? {}, suspects));
  const [, ...later] = step.state.audits;
  if (rest) {
    // A long audit's mismatches fail health at once, and stand even if the audit never ends.
    const { audit: before } = step.state;
    const audit =
      mismatches.length > 0 ? { at: nowSeconds(), ...addFindings(before ?? EMPTY_TALLY, { mismatches }) } : before;
    return step.commit({ audits: [{ ...job, ...rest, found, revisited }, ...later], audit }, writes);
  }

  const notStored = { [unit]: subtract(suspects[unit] ?? [], stored) };
  const earlier = withoutSubjects(step.state.audit ?? EMPTY_TALLY, unionSubjects(revisited, notStored));
  const audit = { at: nowSeconds(), ...addTallies({ ...earlier, checked: 0, unchecked: [] }, found) };
  return step.commit({ audits: later, audit }, writes);
}

/** One turn at the queued audits. */
export async function audit<Event, State extends StreamState>(step: StreamStep<Event, State>): Promise<void> {
  for (const _ of affordablePieces(step.host.meter, 1, TURN_MS)) {
    const [job] = step.state.audits;
    if (!job) return;
    await auditPiece(step, job);
  }
}

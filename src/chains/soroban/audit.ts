import { isEqual, omit, randomInt, range } from "es-toolkit";
import { BudgetSpentError, OutageError } from "../../core/errors.ts";
import { between, intersect, type Range, type Ranges, subtract, union } from "../../core/ranges.ts";
import { type AuditChore, type Findings, isUnbegun, NOTHING_FOUND } from "../../sync/stream/audits.ts";
import type { Audited } from "../../sync/stream/tend.ts";
import { positionAfter } from "./event-table.ts";
import { DroppedError } from "./failover.ts";
import type { AuditOrder, Finding } from "./projection.ts";
import { BYTES_PER_EVENT } from "./reader.ts";
import type { Session } from "./session.ts";
import { storedRanges, underway } from "./state.ts";

const SAMPLED_LEDGERS = 20;
/** Of ledgers that are drawn, one short page is compared: a cycle may read few rows. */
const EVENTS_PER_PAGE = { drawn: 100, named: 500 };
const MIN_CALLS = 8;
export const QUERIES_PER_AUDIT = 16;

interface Carry extends Omit<AuditOrder, "suspects"> {
  /** No ledgers were named, so some are to be drawn. */
  draw: boolean;
  projection: unknown;
}

/** Each is whole, as it goes back to whatever was found wrong before. */
export function sorobanAudit(
  ledgers: Ranges | null,
  { sample = null, turn = null }: Partial<AuditOrder> = {},
): AuditChore {
  const carry: Carry = { draw: ledgers === null, sample, turn, projection: null };
  return { name: "audit", todo: ledgers ?? [], whole: true, found: NOTHING_FOUND, carry };
}

const subjectOf = (line: string): string => line.split(": ", 1)[0] ?? "";

const suspectsOf = ({ state }: Session): string[] => state.audit?.mismatches.map(subjectOf) ?? [];

/** A run of ledgers at random, from those that the nodes still have. */
function drawLedgers({ state, equipment }: Session): Ranges {
  const oldest = Math.max(state.start, equipment.reader.window.oldest);
  if (oldest > state.cursor) return [];
  const from = randomInt(oldest, state.cursor + 1);
  return intersect(between(from, from + SAMPLED_LEDGERS), storedRanges(state));
}

function suspectLedgers(session: Session): Ranges {
  const ledgers = suspectsOf(session).flatMap((subject) => /^ledger (\d+)$/.exec(subject)?.[1] ?? []);
  return union(ledgers.map((ledger): Range => [Number(ledger), Number(ledger) + 1]));
}

/** Compares the stored events of the range's first ledgers with the network's, and says how far it came. */
async function compareEvents(
  session: Session,
  [from, to]: Range,
  limit: number,
): Promise<{ findings: Finding[]; until: number }> {
  const { reader } = session.equipment;
  try {
    const bytes = Math.min(session.budget.bytes, limit * BYTES_PER_EVENT);
    const { events, cursor } = await reader.read(from - 1, { bytes, through: to - 1 });
    const rows = await session.table.read(positionAfter(from - 1), positionAfter(cursor), Number.MAX_SAFE_INTEGER);
    const stored = rows.map((row) => omit(row, ["position"]));
    const [ours, theirs] = [stored, events].map((all) => Map.groupBy(all, ({ ledger }) => ledger));
    const findings = [...new Set([...stored, ...events].map(({ ledger }) => ledger))].map((ledger): Finding => {
      const subject = `ledger ${ledger}`;
      if (isEqual(ours?.get(ledger), theirs?.get(ledger))) return { subject, outcome: "match" };
      return { subject, outcome: "mismatch", detail: "its stored events differ from the network's" };
    });
    return {
      findings: findings.length > 0 ? findings : [{ subject: `ledger ${from}`, outcome: "match" }],
      until: cursor + 1,
    };
  } catch (error) {
    if (!(error instanceof DroppedError || error instanceof OutageError)) throw error;
    const until = error instanceof DroppedError ? Math.min(to, error.oldest) : to;
    const detail = `through ${until - 1}, ${error instanceof DroppedError ? "no endpoint has them" : error.message}`;
    const suspects = intersect(suspectLedgers(session), between(from + 1, until));
    const ledgers = [from, ...suspects.flatMap(([first, end]) => range(first, end))];
    return {
      findings: ledgers.map((ledger) => ({ subject: `ledger ${ledger}`, outcome: "unchecked", detail })),
      until,
    };
  }
}

/** A mismatch stands until its subject has been compared again: a view that fails clears nothing. */
function tally({ state }: Session, findings: readonly Finding[]): Findings {
  const earlier = new Map(state.audit?.mismatches.map((line) => [subjectOf(line), line]));
  const lines = (outcome: Finding["outcome"]) =>
    findings.flatMap((one) => (one.outcome === outcome && "detail" in one ? `${one.subject}: ${one.detail}` : []));
  const unchecked = lines("unchecked");
  const syncStatus = unchecked.flatMap((line) => earlier.get(subjectOf(line)) ?? []);
  return { checked: findings.length - unchecked.length, unchecked, mismatches: [...lines("mismatch"), ...syncStatus] };
}

/** One piece of the audit: first the events, then whatever the projection can compare. */
export async function audit(session: Session, chore: AuditChore): Promise<Audited> {
  if (session.calls < MIN_CALLS) throw new BudgetSpentError();
  const carry = chore.carry as Carry;
  const fresh = isUnbegun(chore);
  const todo = intersect(union(chore.todo, fresh ? suspectLedgers(session) : []), storedRanges(session.state));

  const [drawn] = fresh && carry.draw ? drawLedgers(session) : [];
  const ledgers = drawn ?? todo[0];
  if (ledgers) {
    const { findings, until } = await compareEvents(session, ledgers, EVENTS_PER_PAGE[drawn ? "drawn" : "named"]);
    return { found: tally(session, findings), rest: { todo: subtract(todo, between(ledgers[0], until)), carry } };
  }

  const partial = underway(session.state);
  if (partial) throw new Error(partial);
  const order = { sample: carry.sample, turn: carry.turn, suspects: suspectsOf(session) };
  const slice = await session.visit(async () => session.equipment.projection?.audit(session, order, carry.projection));
  const rest = slice?.carry ? { todo, carry: { ...carry, projection: slice.carry } } : null;
  return { found: tally(session, slice?.findings ?? []), writes: slice?.writes, rest };
}

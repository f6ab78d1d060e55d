import { isEqual, omit, randomInt, range } from "es-toolkit";
import { OutageError } from "../../engine/errors.ts";
import { between, intersect, type Range, type Ranges, subtract, union } from "../../engine/ranges.ts";
import { nowSeconds } from "../../engine/time.ts";
import { positionAfter } from "./event-table.ts";
import { DroppedError } from "./failover.ts";
import type { Finding } from "./projection.ts";
import { BYTES_PER_EVENT } from "./reader.ts";
import type { Session } from "./session.ts";
import { type AuditJob, storedRanges } from "./state.ts";

const SAMPLED_LEDGERS = 20;
const EVENTS_PER_PAGE = 500;
/** The state row holds the findings, and every request reads it. */
const MOST_LISTED = 40;
const LONGEST_LINE = 600;

const subjectOf = (line: string): string => line.split(": ", 1)[0] ?? "";

const suspectsOf = ({ state }: Session): string[] => state.audit?.mismatches.map(subjectOf) ?? [];

/** A run of ledgers at random, from those that the nodes still have. */
function drawLedgers({ state, equipment }: Session): Ranges {
  const oldest = Math.max(state.start, equipment.reader.window.oldest);
  if (oldest > state.cursor) return [];
  const from = randomInt(oldest, state.cursor + 1);
  return between(from, from + SAMPLED_LEDGERS);
}

function suspectLedgers(session: Session): Ranges {
  const ledgers = suspectsOf(session).flatMap((subject) => /^ledger (\d+)$/.exec(subject)?.[1] ?? []);
  return union(ledgers.map((ledger): Range => [Number(ledger), Number(ledger) + 1]));
}

/** Compares the stored events of the range's first ledgers with the network's, and says how far it came. */
async function compareEvents(session: Session, [from, to]: Range): Promise<{ findings: Finding[]; until: number }> {
  const { reader } = session.equipment;
  try {
    const bytes = Math.min(session.budget.bytes, EVENTS_PER_PAGE * BYTES_PER_EVENT);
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
    const until = error instanceof DroppedError ? Math.min(to, reader.window.oldest) : to;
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
function withFindings(session: Session, job: AuditJob, findings: readonly Finding[]): AuditJob {
  const earlier = new Map(session.state.audit?.mismatches.map((line) => [subjectOf(line), line]));
  const lines = (outcome: Finding["outcome"]) =>
    findings.flatMap((one) =>
      one.outcome === outcome && "detail" in one ? [`${one.subject}: ${one.detail}`.slice(0, LONGEST_LINE)] : [],
    );
  const standing = lines("unchecked").flatMap((line) => earlier.get(subjectOf(line)) ?? []);
  return {
    ...job,
    checked: job.checked + findings.length - lines("unchecked").length,
    unchecked: [...job.unchecked, ...lines("unchecked")].slice(0, MOST_LISTED),
    mismatches: [...job.mismatches, ...lines("mismatch"), ...standing].slice(0, MOST_LISTED),
  };
}

/** One turn of the audit: first the events, then whatever the projection can compare. */
export async function audit(session: Session, job: AuditJob): Promise<void> {
  const { projection } = session.equipment;
  const stored = storedRanges(session.state);
  const fresh = job.checked + job.unchecked.length === 0;
  const wanted = union(job.ledgers ?? drawLedgers(session), fresh ? suspectLedgers(session) : []);
  const ledgers = intersect(wanted, stored);

  if (ledgers[0]) {
    const { findings, until } = await compareEvents(session, ledgers[0]);
    const rest = subtract(ledgers, between(0, until));
    return session.commit({ auditing: withFindings(session, { ...job, ledgers: rest }, findings) });
  }

  const order = { sample: job.sample, suspects: suspectsOf(session) };
  const { findings = [], carry = null } = (await projection?.audit(session, order, job.carry)) ?? {};
  const next = withFindings(session, { ...job, ledgers, carry }, findings);
  if (carry !== null) return session.commit({ auditing: next });
  const { checked, unchecked, mismatches } = next;
  return session.commit({ auditing: null, audit: { at: nowSeconds(), checked, unchecked, mismatches } });
}

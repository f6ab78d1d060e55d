import { count, eq } from "drizzle-orm";
import { isEqual, sumBy, uniqBy } from "es-toolkit";
import { between, type Range, subtract } from "../../core/ranges.ts";
import { readAll } from "../../store/database.ts";
import { RowCache } from "../../store/row-cache.ts";
import type { AuditPiece } from "../../sync/stream/definition.ts";
import { ALL_NUMBERS, type Findings, mergeFindings } from "../../sync/stream/findings.ts";
import type { AuditJob } from "../../sync/stream/state.ts";
import type { ContractRow } from "./columns.ts";
import { PrunedError } from "./faults.ts";
import type { Participant } from "./participant.ts";
import { loadContracts, toCreations, toLedgerEvents } from "./projection.ts";
import type { LedgerEvent } from "./schema.ts";
import { type Bookmark, snapshotPage } from "./snapshot.ts";
import type { CantonStep } from "./state.ts";
import { fieldsOf, type Template, type Templates } from "./templates.ts";

interface Ledger {
  participant: Participant;
  templates: Templates;
}

/** A comparison of the active contracts at one offset, under way. */
interface ActiveCount {
  offset: number;
  from: Bookmark | null;
  ours: number;
  theirs: number;
}

/** 3.5 leaves out empty fields that 3.4 sends as null. */
const withoutNulls = (payload: object) => JSON.parse(JSON.stringify(payload, (_, value) => value ?? undefined));

/** @param activeAt An offset at which a snapshot has shown the contract to be active. */
function difference(template: Template, event: LedgerEvent, row: ContractRow | undefined, activeAt?: number) {
  if (!row) return "is missing";
  if (activeAt !== undefined && row.status === "archived" && (row.archivedOffset ?? 0) <= activeAt) {
    return `is archived, but was active at offset ${activeAt}`;
  }
  if (!event.payload) {
    return row.status === "archived" && row.archivedOffset === event.offset ? null : "is not archived there";
  }
  const fields = { ...fieldsOf(template, event.templateId, event.payload), createdAt: event.at };
  const wrong = Object.entries(fields).flatMap(([column, value]) => (Reflect.get(row, column) === value ? [] : column));
  if (!isEqual(withoutNulls(row.payload), withoutNulls(event.payload))) wrong.push("payload");
  return wrong.length > 0 ? `differs in ${wrong.join(", ")}` : null;
}

async function compare({ templates }: Ledger, step: CantonStep, events: LedgerEvent[], activeAt?: number) {
  const find = await loadContracts(templates, events, new RowCache(step.db));
  // Only another snapshot can clear what a snapshot has found.
  const kind = activeAt === undefined ? "offset" : "contract";
  const mismatches = events.flatMap((event) => {
    const fault = difference(templates.ofTable(event.table) as Template, event, find(event), activeAt);
    const text = `The row of ${event.table} for offset ${event.offset} ${fault}.`;
    return fault ? [{ kind, number: event.offset, text }] : [];
  });
  return { checked: events.length, mismatches };
}

async function auditUpdates(ledger: Ledger, step: CantonStep, [from, end]: Range) {
  const { participant, templates } = ledger;
  try {
    const { updates, reached } = await participant.updates(from - 1, end - 1);
    const events = updates.flatMap((update) => toLedgerEvents(templates, update));
    const compared = { offset: between(from, reached + 1) };
    return { reached, findings: { ...(await compare(ledger, step, events)), compared } };
  } catch (error) {
    if (!(error instanceof PrunedError)) throw error;
    const reached = Math.max(from, await participant.prunedUpTo());
    return { reached, findings: { unchecked: [`Offsets up to ${reached} are pruned.`] } };
  }
}

async function countActive({ templates }: Ledger, { db, state }: CantonStep): Promise<ActiveCount> {
  const queries = templates.all.map(({ table }) =>
    db.select({ rows: count() }).from(table).where(eq(table.status, "active")),
  );
  const ours = sumBy((await readAll(db, queries)).flat(), ({ rows }) => rows);
  return { offset: state.cursor, from: null, ours, theirs: 0 };
}

/** The only check that finds a row too many, or one whose creation is pruned. */
async function auditActive(ledger: Ledger, step: CantonStep, active: ActiveCount): Promise<AuditPiece> {
  const { offset, ours } = active;
  const { contracts, next } = await snapshotPage(ledger.participant, offset, active.from, step.budget);
  const theirs = active.theirs + uniqBy(contracts, ({ contractId }) => contractId).length;
  const findings = await compare(ledger, step, toCreations(ledger.templates, contracts), offset);
  if (next) return { findings, rest: { todo: [], checkpoint: { ...active, theirs, from: next } } };

  // A contract between synchronizers can be counted on two pages. A row too few has been named above.
  const text = `At offset ${offset} the ledger has ${theirs} active contracts, and the tables have ${ours}.`;
  const total: Findings = {
    mismatches: ours > theirs ? [{ kind: "contract", number: 0, text }] : [],
    compared: { offset: ALL_NUMBERS, contract: ALL_NUMBERS },
  };
  return { findings: mergeFindings([findings, total]), rest: null };
}

/** Compares the rows with the ledger's updates and then, in a whole audit, with its active contracts. */
export async function audit(ledger: Ledger, job: AuditJob, step: CantonStep): Promise<AuditPiece> {
  const [range] = job.todo;
  if (range) {
    const { reached, findings } = await auditUpdates(ledger, step, range);
    const todo = subtract(job.todo, between(0, reached + 1));
    return { findings, rest: todo.length > 0 || job.whole ? { todo } : null };
  }
  if (!job.whole) return { findings: {}, rest: null };
  if (job.checkpoint) return auditActive(ledger, step, job.checkpoint as ActiveCount);
  return { findings: {}, rest: { todo: [], checkpoint: await countActive(ledger, step) } };
}

import { count, eq, getTableName } from "drizzle-orm";
import { isEqual, sum } from "es-toolkit";
import { between, subtract } from "../../core/ranges.ts";
import { type AuditChore, type Findings, together } from "../../sync/stream/audits.ts";
import type { Audited } from "../../sync/stream/tend.ts";
import type { ContractRow } from "./columns.ts";
import { PrunedError } from "./faults.ts";
import type { Ledger } from "./ledger.ts";
import { findRows } from "./rows.ts";
import { type Bookmark, snapshotPage } from "./snapshot.ts";
import type { CantonState } from "./state.ts";
import { fieldsOf, type Template } from "./templates.ts";
import { type ContractEvent, type Created, isCreated } from "./wire.ts";

/** A comparison of the active contracts at one offset, under way. */
interface Census {
  offset: number;
  from: Bookmark | null;
  ours: number;
  theirs: number;
}

/** 3.5 leaves out empty fields that 3.4 sends as null. */
const withoutNulls = (payload: object) => JSON.parse(JSON.stringify(payload, (_, value) => value ?? undefined));

function creationFault(template: Template, event: Created, row: ContractRow): string | undefined {
  const fields = { ...fieldsOf(template, event.templateId, event.createArgument), createdAt: event.createdAt };
  const wrong = Object.entries(fields).flatMap(([column, value]) => (Reflect.get(row, column) === value ? [] : column));
  if (!isEqual(withoutNulls(row.payload), withoutNulls(event.createArgument))) wrong.push("payload");
  return wrong.length > 0 ? `differs in ${wrong.join(", ")}` : undefined;
}

/** Each event is given with the offset at which the ledger showed it. A snapshot also says when they were active. */
async function compare(
  { db, templates }: Ledger,
  seen: [ContractEvent, number][],
  activeAt?: number,
): Promise<Partial<Findings>> {
  const events = seen.map(([event]) => event);
  const rows = await findRows(db, templates, events);
  const faultOf = (template: Template, event: ContractEvent, offset: number) => {
    const row = rows.get(event.contractId);
    if (!row) return "is missing";
    if (activeAt !== undefined && row.status === "archived" && (row.archivedOffset ?? 0) <= activeAt) {
      return `is archived, but was active at offset ${activeAt}`;
    }
    if (isCreated(event)) return creationFault(template, event, row);
    return row.status === "archived" && row.archivedOffset === offset ? undefined : "is not archived there";
  };
  const mismatches = seen.flatMap(([event, offset]) => {
    const template = templates.of(event);
    const fault = template && faultOf(template, event, offset);
    return fault ? `The row of ${getTableName(template.table)} for offset ${offset} ${fault}.` : [];
  });
  return { checked: seen.length, mismatches };
}

async function auditUpdates(ledger: Ledger, [from, end]: readonly [number, number]) {
  try {
    const { updates, reached } = await ledger.participant.updates(from - 1, end - 1);
    const seen = updates.flatMap(({ events, offset }) =>
      events.map((event): [ContractEvent, number] => [event, offset]),
    );
    return { reached, found: await compare(ledger, seen) };
  } catch (error) {
    if (!(error instanceof PrunedError)) throw error;
    const reached = Math.max(from, await ledger.participant.prunedUpTo());
    return { reached, found: { unchecked: [`Offsets up to ${reached} are pruned.`] } };
  }
}

async function startCensus({ db, templates }: Ledger, { cursor }: CantonState): Promise<Census> {
  const counts = templates.all.map(({ table }) =>
    db.select({ rows: count() }).from(table).where(eq(table.status, "active")),
  );
  const ours = sum((await db.batch(counts as [(typeof counts)[0]])).flat().map(({ rows }) => rows));
  return { offset: cursor, from: null, ours, theirs: 0 };
}

/** The only check that finds a row too many, or one whose creation is pruned. */
async function auditActive(ledger: Ledger, census: Census): Promise<Audited> {
  const { offset, ours } = census;
  const { contracts, next } = await snapshotPage(ledger.participant, offset, census.from, ledger.budget);
  const theirs = census.theirs + new Set(contracts.map(({ contractId }) => contractId)).size;
  const found = await compare(
    ledger,
    contracts.map((contract) => [contract, contract.offset]),
    offset,
  );
  if (next) return { found, rest: { todo: [], carry: { ...census, theirs, from: next } } };
  // A contract between synchronizers can be counted on two pages. A row too few has been named above.
  const miscount = `At offset ${offset} the ledger has ${theirs} active contracts, and the tables have ${ours}.`;
  return { found: together(found, { mismatches: ours > theirs ? [miscount] : [] }), rest: null };
}

export async function audit(
  ledger: Ledger,
  { todo: wanted, whole, carry }: AuditChore,
  state: CantonState,
): Promise<Audited> {
  const [range] = wanted;
  if (range) {
    const { reached, found } = await auditUpdates(ledger, range);
    const todo = subtract(wanted, between(0, reached + 1));
    return { found, rest: todo.length > 0 || whole ? { todo } : null };
  }
  if (!whole) return { found: {}, rest: null };
  if (carry) return auditActive(ledger, carry as Census);
  return { found: {}, rest: { todo: [], carry: await startCensus(ledger, state) } };
}

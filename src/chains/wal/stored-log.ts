import { and, between, desc, isNotNull, lte, sql } from "drizzle-orm";
import { clamp } from "es-toolkit";
import type { Budget } from "../../core/meter.ts";
import type { Database } from "../../store/database.ts";
import {
  EMPTY_LOG,
  MAX_BATCH_BYTES,
  MAX_BATCH_RECORDS,
  MAX_PAGE_BYTES,
  MAX_PAGE_RECORDS,
  type Tip,
  type WalBatch,
} from "./format.ts";
import { engineEvents } from "./schema.ts";
import type { Verified, Verifier } from "./verify.ts";

export type StoredEvent = typeof engineEvents.$inferSelect;

const { seq, hash, sig, text } = engineEvents;

/** The most that a usual record takes as text, as objects and as rows. */
export const BYTES_PER_RECORD = 4_000;

/** A page has room for any one batch. */
export const pageSize = ({ bytes }: Budget): number =>
  clamp(Math.floor(bytes / BYTES_PER_RECORD), MAX_BATCH_RECORDS, MAX_PAGE_RECORDS);

/** The last stored record, at or before this one, that ends a batch. */
export async function boundaryAt(db: Database, position: number): Promise<Tip> {
  const [tip] = await db
    .select({ seq, hash })
    .from(engineEvents)
    .where(and(lte(seq, position), isNotNull(sig)))
    .orderBy(desc(seq))
    .limit(1);
  return tip ?? EMPTY_LOG;
}

/** Stored records from `first` to `last`, or as many of them as come to the bytes given. */
export async function readEvents(db: Database, first: number, last: number, maxBytes: number): Promise<StoredEvent[]> {
  const fitting = sql`(SELECT max(seq) FROM (
    SELECT seq, sum(length(${text})) OVER (ORDER BY seq) AS bytes FROM ${engineEvents} WHERE ${between(seq, first, last)}
  ) WHERE bytes <= ${maxBytes})`;
  return db
    .select()
    .from(engineEvents)
    .where(between(seq, first, fitting))
    .orderBy(seq);
}

function batchesOf(events: readonly StoredEvent[]): WalBatch[] {
  const batches: WalBatch[] = [];
  let open: StoredEvent[] = [];
  for (const event of events) {
    open.push(event);
    if (event.sig === null) continue;
    const bounds = { first_seq: (open[0] as StoredEvent).seq, last_seq: event.seq };
    batches.push({ ...bounds, key_id: event.keyId ?? "", sig: event.sig, records: open.map((one) => one.text) });
    open = [];
  }
  return batches;
}

/** Whole stored batches from `after` up to about `last`, checked as if they had just arrived. */
export async function verifyStored(
  db: Database,
  verifier: Verifier,
  after: Tip,
  last: number,
  budget: Budget,
): Promise<Verified & { events: StoredEvent[] }> {
  const reach = Math.min(last + MAX_BATCH_RECORDS, after.seq + pageSize(budget));
  const events = await readEvents(db, after.seq + 1, reach, clamp(budget.bytes / 4, MAX_BATCH_BYTES, MAX_PAGE_BYTES));
  const batches = batchesOf(events).filter(({ first_seq }, index) => index === 0 || first_seq <= last);
  if (batches.length === 0) return { events, records: [], halt: `No whole batch follows record ${after.seq}.` };
  return { events, ...(await verifier.verify(after, batches)) };
}

import { delay, sumBy } from "es-toolkit";
import { HaltError } from "../../core/errors.ts";
import type { Budget } from "../../core/meter.ts";
import type { Reach } from "../../sync/stream/state.ts";
import { TruncatedError, WithheldError } from "./client.ts";
import { MAX_PAGE_BYTES, MAX_PAGE_RECORDS, type Tip } from "./format.ts";
import type { Mirror } from "./mirror.ts";
import { BYTES_PER_RECORD, pageSize } from "./stored-log.ts";
import type { Verified, WalRecord } from "./verify.ts";

/** The verified records of one commit, and what the engine said with them. */
export interface Reading extends Omit<Reach, "head">, Verified {
  /** Of the record at the cursor. */
  hash: string;
  maxSeq: number;
  askedAtMs: number;
}

/** The least time between two reads at the head. It bounds the commits that a trickle of records is billed for. */
const GATHER_MS = 50;

/** Records that are already verified wait no longer than this for another page. */
const FURTHER_PAGE_SECONDS = 1;

/** One commit of several pages rewrites fewer rows and index pages. The read-ahead needs its share of the bytes. */
export const pagesPerCommit = ({ bytes }: Budget): number =>
  Math.max(1, Math.floor((0.75 * bytes) / BYTES_PER_RECORD / MAX_PAGE_RECORDS));

export function reachOf(after: Tip, records: readonly WalRecord[]) {
  const last = records.at(-1);
  const { seq, hash } = last ?? after;
  return { cursor: seq, hash, through: last ? Math.floor(last.ts / 1e6) : null };
}

/** Adds pages while a whole one is waiting. One that does not come is left to the next read, which says why. */
async function withBacklog({ pull, verifier }: Mirror, first: Verified, maxSeq: number, budget: Budget) {
  const limit = pageSize(budget);
  let { records, halt } = first;
  for (let pages = 1; pages < pagesPerCommit(budget) && !halt; pages++) {
    const last = records.at(-1);
    if (!last || maxSeq - last.seq < limit || sumBy(records, ({ text }) => text.length) > MAX_PAGE_BYTES / 2) break;
    const page = await pull(last.seq, limit, { timeoutSeconds: FURTHER_PAGE_SECONDS }).catch(() => null);
    if (!page?.batches.length) break;
    const further = await verifier.verify(last, page.batches);
    records = records.concat(further.records);
    halt = further.halt;
  }
  return { records, halt };
}

/** What follows an earlier reading, or the stored cursor. Until `holdUntilMs` the engine may wait for news. */
export async function readOn(
  mirror: Mirror,
  previous: Reading | Pick<Reading, "cursor" | "hash">,
  budget: Budget,
  holdUntilMs: number,
): Promise<Reading> {
  const atHead = "askedAtMs" in previous && (previous.cursor >= previous.maxSeq || previous.records.length === 0);
  if (atHead) await delay(Math.max(0, previous.askedAtMs + GATHER_MS - Date.now()));
  const askedAtMs = Date.now();
  const waitMs = Math.max(0, Math.ceil(holdUntilMs - askedAtMs));
  const after = { seq: previous.cursor, hash: previous.hash };
  try {
    const { batches, max_seq: maxSeq } = await mirror.pull(after.seq, pageSize(budget), { waitMs });
    const liveAt = Math.floor(Math.min(Date.now(), askedAtMs + waitMs) / 1000);
    const verified = await withBacklog(mirror, await mirror.verifier.verify(after, batches), maxSeq, budget);
    const reach = reachOf(after, verified.records);
    return { ...verified, ...reach, maxSeq: Math.max(maxSeq, reach.cursor), liveAt, askedAtMs };
  } catch (error) {
    if (!((error instanceof TruncatedError || error instanceof WithheldError) && error.maxSeq)) throw error;
    // As a reading, so that the head is stored, and `/health` can say how much is missing.
    const halt = error instanceof HaltError ? error.message : undefined;
    return { ...reachOf(after, []), records: [], halt, maxSeq: error.maxSeq, liveAt: null, askedAtMs };
  }
}

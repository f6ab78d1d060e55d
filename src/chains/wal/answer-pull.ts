import { z } from "zod";
import { bytesOf, MAX_PAGE_BYTES, MAX_PAGE_RECORDS, MAX_WAIT_MS, type WalBatch, type WalPage } from "./format.ts";

/** Wherever an engine keeps its durable batches. */
export interface WalStore {
  readonly logId: string;
  /** The oldest record kept and the last durable one: 1 and 0 for an empty log. */
  bounds(): { minSeq: number; maxSeq: number };
  /** In order, from the batch that holds this record. Only as many as fit a page are taken. */
  batchesFrom(seq: number): Iterable<WalBatch> | AsyncIterable<WalBatch>;
  /** Resolves when the next batch is durable, or after this long. */
  waitForBatch(maxMs: number): Promise<void>;
}

export type PullAnswer =
  | { status: 200; body: WalPage }
  | { status: 400 | 409 | 410; body: { error: string; min_seq: number; max_seq: number } };

const upTo = (most: number) => z.string().regex(/^\d+$/).transform(Number).pipe(z.int().max(most));

const querySchema = z.object({
  after_seq: upTo(Number.MAX_SAFE_INTEGER),
  limit: upTo(MAX_PAGE_RECORDS).default(500),
  wait_ms: upTo(MAX_WAIT_MS).default(0),
});

/**
 * The engine's answer to `GET /v1/wal`. Checking the bearer token is left to its server.
 *
 * @example
 * const { status, body } = await answerPull(store, new URL(request.url).searchParams);
 */
export async function answerPull(store: WalStore, parameters: URLSearchParams): Promise<PullAnswer> {
  const bounds = () => {
    const { minSeq, maxSeq } = store.bounds();
    return { min_seq: minSeq, max_seq: maxSeq };
  };
  const refuse = (status: 400 | 409 | 410, error: string) => ({ status, body: { error, ...bounds() } });

  const query = querySchema.safeParse(Object.fromEntries(parameters)).data;
  if (!query) return refuse(400, "bad_request");
  const { after_seq: after, limit, wait_ms: waitMs } = query;
  if (after > bounds().max_seq) return refuse(409, "ahead_of_log");
  if (after + 1 < bounds().min_seq) return refuse(410, "truncated");
  if (after === bounds().max_seq && waitMs > 0) await store.waitForBatch(waitMs);

  const batches: WalBatch[] = [];
  let bytes = 0;
  for await (const batch of store.batchesFrom(after + 1)) {
    if (batch.first_seq <= after) return refuse(409, "not_a_boundary");
    bytes += bytesOf(batch);
    const fits = batch.last_seq - after <= limit && bytes <= MAX_PAGE_BYTES;
    if (limit === 0 || (!fits && batches.length > 0)) break;
    batches.push(batch);
  }
  return { status: 200, body: { log_id: store.logId, ...bounds(), batches } };
}

import { readStored } from "../../sync/stream/rebuild.ts";
import { MAX_BATCH_RECORDS, type Tip, type WalBatch } from "./format.ts";
import type { WalStep } from "./state.ts";
import type { Verified, Verifier, WalRecord } from "./verify.ts";

function toBatches(rows: readonly WalRecord[]): WalBatch[] {
  const batches: WalBatch[] = [];
  let records: string[] = [];
  for (const { seq, text, keyId, sig } of rows) {
    records.push(text);
    if (sig === null) continue;
    batches.push({ first_seq: seq - records.length + 1, last_seq: seq, key_id: keyId ?? "", sig, records });
    records = [];
  }
  return batches;
}

/** The next stored batches, up to the one that holds `last` or as many as a step has room for, checked as if they had just arrived. */
export async function verifyStored(
  step: WalStep,
  verifier: Verifier,
  after: Tip,
  last: number,
  maxRecords = Number.POSITIVE_INFINITY,
): Promise<Verified & { rows: WalRecord[] }> {
  const through = Math.min(step.state.cursor, last + MAX_BATCH_RECORDS, after.seq + maxRecords);
  const rows = await readStored(step, after.seq, through);
  const batches = toBatches(rows).filter(({ first_seq }, index) => index === 0 || first_seq <= last);
  if (batches.length === 0) return { rows, records: [], halt: `No whole batch follows record ${after.seq}.` };
  return { rows, ...(await verifier.verify(after, batches)) };
}

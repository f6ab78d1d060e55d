import { memoize } from "es-toolkit";
import { z } from "zod";
import { firstIssue, jsonOf } from "../../net/upstream.ts";
import {
  bytesOf,
  fromHex,
  hashOf,
  MAX_BATCH_BYTES,
  MAX_BATCH_RECORDS,
  MAX_RECORD_BYTES,
  signedBytes,
  type Tip,
  VERSION,
  type WalBatch,
  walName,
} from "./format.ts";
import type { WalKey } from "./variables.ts";

/** A record that is shown to be the engine's. */
export interface WalRecord {
  seq: number;
  /** Unix microseconds. */
  ts: number;
  type: string;
  payload: Record<string, unknown>;
  text: string;
  hash: string;
  /** On the last record of a batch; null on the others. */
  keyId: string | null;
  sig: string | null;
  /** Whom and what it is about, once the projection has said. */
  account?: string | null;
  market?: string | null;
}

export interface Verified {
  /** Those of every batch before the first bad one. */
  records: WalRecord[];
  /** What is wrong with that one. */
  halt?: string;
}

const envelope = z.compile(
  z.object({
    v: z.literal(VERSION, `expected version ${VERSION}`),
    seq: z.int(),
    ts: z.int().nonnegative(),
    type: z.string().min(1),
    prev: z.string(),
    payload: z.custom<Record<string, unknown>>(z.util.isObject, "expected an object"),
  }),
);

const PRINTABLE = /^[ -~]*$/;

const STRINGS = /"(?:[^"\\]|\\.)*"/g;

const membersIn = (json: string) => json.replace(STRINGS, "").split(":").length;

/** JavaScript keeps the last of two such members and SQLite the first, so the record would say two things. */
function repeatsAKey(text: string, parsed: unknown): boolean {
  const again = JSON.stringify(parsed);
  return again !== text && membersIn(again) !== membersIn(text);
}

function shapeFault(batch: WalBatch, after: number): string | undefined {
  const { first_seq, last_seq, records } = batch;
  if (first_seq > after + 1) return `records ${after + 1} to ${first_seq - 1} are missing before it`;
  if (first_seq <= after) return `it overlaps what comes before it, which ends at ${after}`;
  if (records.length === 0 || records.length !== last_seq - after) return `it holds ${records.length} records`;
  if (records.length > MAX_BATCH_RECORDS || bytesOf(batch) > MAX_BATCH_BYTES) return "it is larger than allowed";
  const bad = records.findIndex((text) => text.length > MAX_RECORD_BYTES || !PRINTABLE.test(text));
  return bad < 0 ? undefined : `record ${first_seq + bad} is not printable ASCII of at most ${MAX_RECORD_BYTES} bytes`;
}

/** Checks batches against one log's id and keys. Its reasons name positions only, since `/health` shows them. */
export class Verifier {
  readonly #logId: string;
  readonly #keys: readonly WalKey[];
  readonly #imported = memoize((hex: string) =>
    crypto.subtle.importKey("raw", fromHex(hex), "Ed25519", false, ["verify"]),
  );

  constructor(logId: string, keys: readonly WalKey[]) {
    this.#logId = logId;
    this.#keys = keys;
  }

  async verify(after: Tip, batches: readonly WalBatch[]): Promise<Verified> {
    const records: WalRecord[] = [];
    for (const batch of batches) {
      const checked = await this.#check(records.at(-1) ?? after, batch);
      if (typeof checked === "string") {
        return {
          records,
          halt: `The batch of records ${batch.first_seq} to ${batch.last_seq} is refused: ${checked}.`,
        };
      }
      records.push(...checked);
    }
    return { records };
  }

  async #check(after: Tip, batch: WalBatch): Promise<WalRecord[] | string> {
    const misshapen = shapeFault(batch, after.seq);
    if (misshapen) return misshapen;

    const hashes = await Promise.all(batch.records.map(hashOf));
    const records: WalRecord[] = [];
    for (const [index, text] of batch.records.entries()) {
      const seq = batch.first_seq + index;
      const parsed = jsonOf(text);
      const { data, error } = envelope.safeParse(parsed);
      if (error) return `record ${seq} is malformed (${firstIssue(error)})`;
      if (repeatsAKey(text, parsed)) return `record ${seq} is malformed (an object has the same key twice)`;
      if (data.seq !== seq) return `sequence number ${data.seq} stands where ${seq} should`;
      if (data.prev !== (hashes[index - 1] ?? after.hash)) return `the hash chain breaks between ${seq - 1} and ${seq}`;
      const last = seq === batch.last_seq;
      const { ts, type, payload } = data;
      const hash = hashes[index] as string;
      records.push({
        seq,
        ts,
        type,
        payload,
        text,
        hash,
        keyId: last ? batch.key_id : null,
        sig: last ? batch.sig : null,
      });
    }
    return (await this.#signatureFault(batch, hashes.at(-1) as string)) ?? records;
  }

  async #signatureFault(batch: WalBatch, lastHash: string): Promise<string | undefined> {
    const key = this.#keys.find(({ key_id }) => key_id === batch.key_id);
    if (!key) return `its key ${walName.safeParse(batch.key_id).data ?? "id is malformed, and"} is not in WAL_KEYS`;
    if (batch.first_seq < key.from_seq || batch.last_seq > (key.to_seq ?? batch.last_seq)) {
      return `it is outside the range of its key ${key.key_id}, from ${key.from_seq} to ${key.to_seq ?? "any"}`;
    }
    // workerd throws on a signature of another length.
    const valid =
      /^[0-9a-f]{128}$/i.test(batch.sig) &&
      (await crypto.subtle.verify(
        "Ed25519",
        await this.#imported(key.public_key),
        fromHex(batch.sig),
        signedBytes(this.#logId, batch, lastHash),
      ));
    return valid ? undefined : `its signature does not verify under key ${key.key_id}`;
  }
}

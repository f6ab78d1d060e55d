import { z } from "zod";

// The wire format, which docs/wal-protocol.md sets out. The reader and the writer both build on this file.

export const VERSION = 1;
export const MAX_RECORD_BYTES = 16 * 1024;
export const MAX_BATCH_RECORDS = 256;
export const MAX_BATCH_BYTES = 512 * 1024;
export const MAX_PAGE_RECORDS = 1_000;
export const MAX_PAGE_BYTES = 2 * 1024 * 1024;
export const MAX_WAIT_MS = 20_000;

export const PULL_PATH = "/v1/wal";

const NAME_HINT = "expected 1 to 64 letters, digits, dots, hyphens and underscores";

/** A `log_id` or a `key_id`. */
export const walName = z.string(NAME_HINT).regex(/^[A-Za-z0-9._-]{1,64}$/, NAME_HINT);

/** The last record of a log, which the next one names. */
export interface Tip {
  seq: number;
  hash: string;
}

export const EMPTY_LOG: Tip = { seq: 0, hash: "0".repeat(64) };

/** As it travels. Each record is its text, exactly as the engine first wrote it. */
export interface WalBatch {
  key_id: string;
  first_seq: number;
  last_seq: number;
  sig: string;
  records: string[];
}

export interface WalPage {
  log_id: string;
  min_seq: number;
  max_seq: number;
  batches: WalBatch[];
}

export const bytesOf = ({ records }: Pick<WalBatch, "records">): number =>
  records.reduce((sum, text) => sum + text.length, 0);

const encoder = new TextEncoder();

const HEX = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));

export function toHex(buffer: ArrayBuffer): string {
  let hex = "";
  for (const byte of new Uint8Array(buffer)) hex += HEX[byte];
  return hex;
}

export const fromHex = z.util.hexToUint8Array;

export async function hashOf(text: string): Promise<string> {
  return toHex(await crypto.subtle.digest("SHA-256", encoder.encode(text)));
}

/** What a batch's signature covers. The chain extends it from the last record to every other. */
export function signedBytes(logId: string, batch: Omit<WalBatch, "sig" | "records">, lastHash: string) {
  return encoder.encode(["engine-wal-v1", logId, batch.key_id, batch.first_seq, batch.last_seq, lastHash].join("\n"));
}

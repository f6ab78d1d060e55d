import { z } from "zod";
import {
  bytesOf,
  fromHex,
  hashOf,
  MAX_BATCH_BYTES,
  MAX_BATCH_RECORDS,
  MAX_RECORD_BYTES,
  signedBytes,
  type Tip,
  toHex,
  VERSION,
  type WalBatch,
  walName,
} from "./format.ts";

// The engine's side of the log. It needs WebCrypto alone, so it runs in Node, Bun, Deno and Workers.

export interface WalEntry {
  type: string;
  payload: object;
  /** Unix microseconds. By default, now. */
  ts?: number;
}

export interface WalSigner {
  /** In hex, for the indexer's `WAL_KEYS`. */
  readonly publicKey: string;
  /** Chains and signs entries as one batch. Make the batch durable before going on from the new tip. */
  seal(after: Tip, entries: readonly WalEntry[]): Promise<{ batch: WalBatch; tip: Tip }>;
}

/** WebCrypto takes a private key only in PKCS #8, which for Ed25519 is this and the seed. */
const PKCS8_PREFIX = "302e020100300506032b657004220420";

const signerSchema = z.object({
  logId: walName,
  keyId: walName,
  privateKey: z.string().regex(/^[0-9a-f]{64}$/i, "expected a 32-byte seed in hex"),
});

/**
 * A new private key, in hex.
 *
 * @example
 * const privateKey = generateWalKey(); // once; keep it secret
 */
export const generateWalKey = (): string => toHex(crypto.getRandomValues(new Uint8Array(32)).buffer);

const escaped = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;

function recordText({ type, payload, ts = Date.now() * 1000 }: WalEntry, after: Tip): string {
  const seq = after.seq + 1;
  if (!type || typeof payload !== "object" || payload === null || Array.isArray(payload)) {
    throw new TypeError(`Record ${seq} needs a type, and an object as its payload.`);
  }
  if (!Number.isSafeInteger(ts) || ts < 0) throw new RangeError(`The ts of record ${seq} is not whole microseconds.`);
  const text = JSON.stringify({ v: VERSION, seq, ts, type, prev: after.hash, payload }).replace(/[^ -~]/g, escaped);
  if (text.length > MAX_RECORD_BYTES) throw new RangeError(`Record ${seq} is over ${MAX_RECORD_BYTES} bytes.`);
  return text;
}

/**
 * Makes the signer of one log.
 *
 * @example
 * const signer = await createWalSigner({ logId: "production", keyId: "k1", privateKey });
 * const { batch, tip } = await signer.seal(EMPTY_LOG, [{ type: "funding", payload }]);
 */
export async function createWalSigner(options: z.input<typeof signerSchema>): Promise<WalSigner> {
  const { logId, keyId, privateKey } = signerSchema.parse(options);
  const key = await crypto.subtle.importKey("pkcs8", fromHex(PKCS8_PREFIX + privateKey), "Ed25519", true, ["sign"]);
  const { x = "" } = (await crypto.subtle.exportKey("jwk", key)) as JsonWebKey;

  return {
    publicKey: z.util.uint8ArrayToHex(z.util.base64urlToUint8Array(x)),
    async seal(after, entries) {
      if (entries.length === 0 || entries.length > MAX_BATCH_RECORDS) {
        throw new RangeError(`A batch holds 1 to ${MAX_BATCH_RECORDS} records, not ${entries.length}.`);
      }
      let tip = after;
      const records: string[] = [];
      for (const entry of entries) {
        const text = recordText(entry, tip);
        records.push(text);
        tip = { seq: tip.seq + 1, hash: await hashOf(text) };
      }
      if (bytesOf({ records }) > MAX_BATCH_BYTES) throw new RangeError(`The batch is over ${MAX_BATCH_BYTES} bytes.`);
      const head = { key_id: keyId, first_seq: after.seq + 1, last_seq: tip.seq };
      const sig = toHex(await crypto.subtle.sign("Ed25519", key, signedBytes(logId, head, tip.hash)));
      return { batch: { ...head, sig, records }, tip };
    },
  };
}

import { EventEmitter, once } from "node:events";
import { chunk, sortedIndexBy } from "es-toolkit/compat";
import type { WalStore } from "../../chains/wal/answer-pull.ts";
import { EMPTY_LOG, MAX_BATCH_RECORDS, type WalBatch } from "../../chains/wal/format.ts";
import { createWalSigner, type WalEntry, type WalSigner } from "../../chains/wal/writer.ts";
import { derive, randomHex } from "../random.ts";

/** The simulated engine's signed log, in memory. Its keys come from their names, and guard nothing. */
export class SimulatedLog implements WalStore {
  readonly logId: string;
  tip = EMPTY_LOG;
  #batches: WalBatch[] = [];
  #signer: Promise<WalSigner>;
  readonly #appended = new EventEmitter().setMaxListeners(0);

  constructor(logId: string) {
    this.logId = logId;
    this.#signer = this.#signerOf("k1");
  }

  /** Signs with this key from now on, and gives its entry for `WAL_KEYS`. */
  async useKey(keyId: string) {
    this.#signer = this.#signerOf(keyId);
    return { key_id: keyId, public_key: (await this.#signer).publicKey, from_seq: this.tip.seq + 1 };
  }

  async append(entries: readonly WalEntry[], ts: number): Promise<void> {
    for (const part of chunk(entries, MAX_BATCH_RECORDS)) {
      const stamped = part.map((entry) => ({ ts, ...entry }));
      const { batch, tip } = await (await this.#signer).seal(this.tip, stamped);
      this.#batches.push(batch);
      this.tip = tip;
    }
    if (entries.length > 0) this.#appended.emit("batch");
  }

  /** Drops the batches that end at or before this record. */
  truncate(upTo: number): void {
    this.#batches = this.#batches.filter(({ last_seq }) => last_seq > upTo);
  }

  /** Loses the last batch, as an engine that is restored from a backup would. */
  loseLastBatch(): void {
    const { seq, prev } = JSON.parse(this.#batches.pop()?.records[0] ?? "");
    this.tip = { seq: seq - 1, hash: prev };
  }

  bounds() {
    return { minSeq: this.#batches[0]?.first_seq ?? this.tip.seq + 1, maxSeq: this.tip.seq };
  }

  *batchesFrom(seq: number): Generator<WalBatch> {
    const first = sortedIndexBy(this.#batches, { last_seq: seq } as WalBatch, ({ last_seq }) => last_seq);
    for (let index = first; index < this.#batches.length; index++) yield this.#batches[index] as WalBatch;
  }

  async waitForBatch(maxMs: number): Promise<void> {
    await once(this.#appended, "batch", { signal: AbortSignal.timeout(maxMs) }).catch(() => {});
  }

  #signerOf(keyId: string): Promise<WalSigner> {
    return createWalSigner({ logId: this.logId, keyId, privateKey: randomHex(derive(0, keyId), 32) });
  }
}

import { answerPull } from "../../chains/wal/answer-pull.ts";
import type { WalBatch } from "../../chains/wal/format.ts";
import { type HttpReply, jsonReply } from "../kind.ts";
import type { SimulatedLog } from "./log.ts";
import type { ExchangeOptions } from "./options.ts";

const SPOILERS: Record<NonNullable<ExchangeOptions["spoil"]>["how"], (batch: WalBatch, seq: number) => WalBatch[]> = {
  drop: () => [],
  key: (batch) => [{ ...batch, key_id: "stranger" }],
  signature: (batch) => [{ ...batch, sig: [...batch.sig].reverse().join("") }],
  "short-signature": (batch) => [{ ...batch, sig: batch.sig.slice(2) }],
  record: (batch, seq) => [{ ...batch, records: batch.records.toSpliced(seq - batch.first_seq, 1) }],
  text(batch, seq) {
    const index = seq - batch.first_seq;
    return [{ ...batch, records: batch.records.with(index, batch.records[index]?.replace('"ts":1', '"ts":2') ?? "") }];
  },
};

/** `GET /v1/wal`, by the exported `answerPull`, and then as spoilt as the options say. */
export async function answerWal(
  log: SimulatedLog,
  query: URLSearchParams,
  options: ExchangeOptions,
): Promise<HttpReply> {
  const { spoil, repeats, frozenAt = Number.MAX_SAFE_INTEGER } = options;
  const { status, body } = await answerPull(log, query);
  if (status !== 200) return jsonReply(status, body);

  let batches = body.batches.filter(({ last_seq }) => last_seq <= frozenAt);
  if (spoil) {
    const holdsIt = ({ first_seq, last_seq }: WalBatch) => first_seq <= spoil.seq && spoil.seq <= last_seq;
    batches = batches.flatMap((batch) => (holdsIt(batch) ? SPOILERS[spoil.how](batch, spoil.seq) : batch));
  }
  const after = Number(query.get("after_seq"));
  if (repeats) batches = [...log.batchesFrom(after).take(after > 0 ? 1 : 0), ...batches.slice(0, 1), ...batches];
  return jsonReply(200, { ...body, max_seq: Math.min(body.max_seq, frozenAt), batches });
}

import { HaltError } from "../../core/errors.ts";
import { between, subtract } from "../../core/ranges.ts";
import type { AuditPiece } from "../../sync/stream/definition.ts";
import { ALL_NUMBERS, type Findings, type Mismatch, mergeFindings } from "../../sync/stream/findings.ts";
import type { AuditJob } from "../../sync/stream/state.ts";
import { TruncatedError, type WalClient } from "./client.ts";
import { EMPTY_LOG, MAX_PAGE_RECORDS } from "./format.ts";
import type { Replay, WalProjection } from "./projection.ts";
import type { WalStep } from "./state.ts";
import { verifyStored } from "./stored-log.ts";
import type { Verifier, WalRecord } from "./verify.ts";

const describes = (row: WalRecord | undefined, { ts, type, hash }: WalRecord) =>
  row?.ts === ts && row.type === type && row.hash === hash;

const mismatch = (number: number, text: string): Mismatch => ({ kind: "record", number, text });

/**
 * Verifies stored batches again and compares them with the engine's. A whole audit also replays them against the
 * tables, in memory, so it starts over if the object is evicted.
 */
export class Auditor {
  readonly #client: WalClient;
  readonly #verifier: Verifier;
  readonly #projection: WalProjection;
  #replaying: { replay: Replay; next: number } | undefined;

  constructor(client: WalClient, verifier: Verifier, projection: WalProjection) {
    this.#client = client;
    this.#verifier = verifier;
    this.#projection = projection;
  }

  async audit({ todo, whole }: AuditJob, step: WalStep): Promise<AuditPiece> {
    const { db, log, state } = step;
    let [from, end] = todo[0] ?? [];
    if (from === undefined || end === undefined) return { findings: {}, rest: null };
    if (whole) {
      if (from === 1 || this.#replaying?.next !== from)
        this.#replaying = { replay: this.#projection.replay(), next: 1 };
      // The tables are as of the cursor, so that is where the replay has to get to.
      [from, end] = [this.#replaying.next, state.cursor + 1];
    }

    const after = (await log.lastAt(db, from - 1)) ?? EMPTY_LOG;
    const { rows, records, halt } = await verifyStored(step, this.#verifier, after, end - 1, MAX_PAGE_RECORDS);
    const next = (records.at(-1) ?? after).seq + 1;
    if (halt) {
      const unchecked = [`Nothing after record ${next - 1} was compared.`];
      return {
        findings: { mismatches: [mismatch(next, `The stored log is damaged. ${halt}`)], unchecked },
        rest: null,
      };
    }

    const mislabelled = records.filter((record, index) => !describes(rows[index], record));
    const findings: Findings[] = [
      {
        mismatches: mislabelled.map(({ seq }) => mismatch(seq, `The row of record ${seq} does not describe its text.`)),
      },
      await this.#compareWithEngine(records),
    ];
    if (whole && this.#replaying) {
      findings.push(await this.#replaying.replay.compare(db, records, next >= end, state.appendOnly?.live));
      if (next >= end) findings.push({ compared: { record: ALL_NUMBERS, row: ALL_NUMBERS } });
      this.#replaying = next >= end ? undefined : { ...this.#replaying, next };
    } else findings.push(await this.#projection.spotCheck(db, records));

    const rest = whole ? between(next, end) : subtract(todo, between(0, next));
    return { findings: mergeFindings(findings), rest: rest.length > 0 ? { todo: rest } : null };
  }

  async #compareWithEngine(records: readonly WalRecord[]): Promise<Findings> {
    const first = (records[0] as WalRecord).seq;
    try {
      const { batches } = await this.#client.pull(first - 1, records.length);
      const theirs = batches.flatMap((batch) => batch.records).slice(0, records.length);
      const seq = first + theirs.findIndex((text, index) => text !== records[index]?.text);
      return {
        checked: theirs.length,
        compared: { record: between(first, first + theirs.length) },
        mismatches: seq < first ? [] : [mismatch(seq, `The engine's record ${seq} is not the one that is stored.`)],
        unchecked: theirs.length < records.length ? [`The engine did not send record ${first + theirs.length}.`] : [],
      };
    } catch (error) {
      if (error instanceof TruncatedError) {
        return { unchecked: ["Records that the engine no longer keeps were checked by their signatures alone."] };
      }
      if (error instanceof HaltError) return { mismatches: [mismatch(first, error.message)] };
      throw error;
    }
  }
}

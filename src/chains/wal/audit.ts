import { HaltError, messageOf } from "../../core/errors.ts";
import type { Budget } from "../../core/meter.ts";
import { between, subtract } from "../../core/ranges.ts";
import { type AuditChore, type Findings, together } from "../../sync/stream/audits.ts";
import type { Audited } from "../../sync/stream/tend.ts";
import { TruncatedError } from "./client.ts";
import type { Mirror } from "./mirror.ts";
import type { Replay } from "./projection.ts";
import type { WalState } from "./state.ts";
import { boundaryAt, type StoredEvent, verifyStored } from "./stored-log.ts";
import type { WalRecord } from "./verify.ts";

const describes = (event: StoredEvent | undefined, { ts, type, hash }: WalRecord) =>
  event?.ts === ts && event.type === type && event.hash === hash;

/**
 * Verifies stored batches again and compares them with the engine's. A whole audit also replays them against the
 * tables, in memory, so it starts over if the object is evicted.
 */
export class Auditor {
  readonly #mirror: Mirror;
  #replaying: { replay: Replay; next: number } | undefined;

  constructor(mirror: Mirror) {
    this.#mirror = mirror;
  }

  async audit({ todo, whole }: AuditChore, state: WalState, budget: Budget): Promise<Audited> {
    const { db, verifier, projection } = this.#mirror;
    let [from, end] = todo[0] ?? [];
    if (from === undefined || end === undefined) return { found: {}, rest: null };
    if (whole) {
      if (from === 1 || this.#replaying?.next !== from) this.#replaying = { replay: projection.replay(), next: 1 };
      // The tables are as of the cursor, so that is where the replay has to get to.
      [from, end] = [this.#replaying.next, state.cursor + 1];
    }

    const { events, records, halt } = await verifyStored(db, verifier, await boundaryAt(db, from - 1), end - 1, budget);
    if (halt) {
      const unchecked = [`Nothing after record ${records.at(-1)?.seq ?? from - 1} was compared.`];
      return { found: { mismatches: [`The stored log is damaged. ${halt}`], unchecked }, rest: null };
    }
    const next = (records.at(-1) as WalRecord).seq + 1;
    const mislabelled = records.filter((record, index) => !describes(events[index], record));
    const findings = [
      { mismatches: mislabelled.map(({ seq }) => `The row of record ${seq} does not describe its text.`) },
      await this.#compareWithEngine(records),
    ];
    if (whole && this.#replaying) {
      findings.push(await this.#replaying.replay.compare(db, records, next >= end));
      this.#replaying = next >= end ? undefined : { ...this.#replaying, next };
    } else findings.push(await projection.spotCheck(db, records));
    const rest = whole ? between(next, end) : subtract(todo, between(0, next));
    return { found: together(...findings), rest: rest.length > 0 ? { todo: rest } : null };
  }

  async #compareWithEngine(records: readonly WalRecord[]): Promise<Partial<Findings>> {
    const first = (records[0] as WalRecord).seq;
    try {
      const { batches } = await this.#mirror.pull(first - 1, records.length);
      const theirs = batches.flatMap((batch) => batch.records).slice(0, records.length);
      const differing = theirs.findIndex((text, index) => text !== records[index]?.text);
      return {
        checked: theirs.length,
        mismatches: differing < 0 ? [] : [`The engine's record ${first + differing} is not the one that is stored.`],
        unchecked: theirs.length < records.length ? [`The engine did not send record ${first + theirs.length}.`] : [],
      };
    } catch (error) {
      if (error instanceof TruncatedError) {
        return { unchecked: ["Records that the engine no longer keeps were checked by their signatures alone."] };
      }
      if (error instanceof HaltError) return { mismatches: [messageOf(error)] };
      throw error;
    }
  }
}

// The audit of stored logs: against every endpoint's `eth_getLogs`, and against receipts.
import { range as numbers, partition, randomInt, sampleSize, uniq } from "es-toolkit";
import { contains, intersect, type Range, type Ranges, size, subtract, union } from "../../../../core/ranges.ts";
import { affordablePieces } from "../../../../sync/stream/affordable-pieces.ts";
import { coverageBehindCursor } from "../../../../sync/stream/coverage.ts";
import type { Findings, Mismatch } from "../../../../sync/stream/findings.ts";
import type { EventsStep, ReadVia, Repair } from "../state.ts";
import {
  agrees,
  type BlockReader,
  crossCheckBlock,
  includesAll,
  type Listing,
  listFrom,
  listStored,
  onlyLacks,
} from "./cross-check.ts";

/** A busy block's receipts are a megabyte. */
const RECEIPTS_PER_PIECE = 20;
const MAX_SAMPLE = 10;
/** Each costs two requests or more for every endpoint. */
const CROSS_CHECKS_PER_PIECE = 4;

const logsAt = (listing: Listing, block: number) => listing.blocks.get(block) ?? [];

const asRanges = (blocks: readonly number[]): Ranges => union(blocks.map((block): Range => [block, block + 1]));

/** Some blocks that have stored logs, from anywhere. Among a quiet contract's blocks, a plain sample finds none. */
export async function blocksWithLogs(step: EventsStep): Promise<Ranges> {
  const { stored } = coverageBehindCursor(step.state, step.wanted);
  const [[first] = [0]] = stored;
  const pick = () => step.log.lastAt(step.db, randomInt(first, Math.max(first, step.state.cursor) + 1));
  const blocks: Range[] = [];
  for (let left = Math.min(3, step.host.settings.AUDIT_POINTS); left > 0; left--) {
    const log = await pick();
    if (log) blocks.push([log.block, log.block + 1]);
  }
  return intersect(union(blocks), stored);
}

export interface LogsPiece {
  findings: Findings;
  repairs: Repair[];
  /** The first block that it left. */
  until: number;
}

/** One piece of the audit. */
class LogsAudit {
  readonly #reader: BlockReader;
  readonly #step: EventsStep;
  readonly #from: number;
  readonly #stored: Listing;
  /** It draws nearer whenever an answer is cut short. */
  #until: number;
  readonly #answers: { via: ReadVia; listing: Listing; range: Range }[] = [];
  readonly #unchecked: string[] = [];
  readonly #mismatches: Mismatch[] = [];
  readonly #repairs: Repair[] = [];
  /** Blocks that differ from an answer, but that nothing could settle. */
  readonly #unsettled: number[] = [];

  constructor(reader: BlockReader, step: EventsStep, from: number, stored: Listing) {
    this.#reader = reader;
    this.#step = step;
    this.#from = from;
    this.#stored = stored;
    this.#until = stored.until;
  }

  async run(thorough: boolean): Promise<LogsPiece> {
    for (const { name } of this.#reader.rpc.endpoints) await this.#ask({ endpoint: name }, this.#range, true);
    const count = Math.min(MAX_SAMPLE, this.#step.host.settings.AUDIT_POINTS);
    let hasReceipts = true;
    for (const range of thorough ? [this.#range] : sample(this.#stored, this.#range, count)) {
      hasReceipts &&= await this.#ask({ receipts: true }, range, thorough);
    }
    await this.#settle(this.#doubtful(hasReceipts));

    const answered = intersect(union(this.#answers.map(({ range }) => range)), [this.#range]);
    const compared = subtract(answered, asRanges(this.#unsettled));
    const findings = {
      checked: size(compared),
      compared: { block: compared },
      mismatches: this.#mismatches,
      unchecked: this.#unchecked,
    };
    return { findings, repairs: this.#repairs, until: this.#until };
  }

  get #range(): Range {
    return [this.#from, this.#until];
  }

  /** False if there is no answer. */
  async #ask(via: ReadVia, range: Range, isWhole: boolean): Promise<boolean> {
    const listing = await listFrom(this.#reader, this.#step, range, via);
    if (typeof listing === "string") {
      const other = via.receipts ? "their receipts" : via.endpoint;
      this.#unchecked.push(`Blocks ${this.#from} to ${this.#until - 1} were not compared with ${other}: ${listing}`);
      return false;
    }
    this.#answers.push({ via, listing, range: [range[0], listing.until] });
    if (isWhole) this.#until = Math.min(this.#until, listing.until);
    return true;
  }

  /** The blocks that need a closer look, in order. */
  #doubtful(hasReceipts: boolean): number[] {
    const listings = [this.#stored, ...this.#answers.map(({ listing }) => listing)];
    const doubtful = intersect(this.#step.state.audit?.wrong.block ?? [], [this.#range]).flatMap(([from, until]) =>
      numbers(from, Math.min(until, from + CROSS_CHECKS_PER_PIECE + 1)),
    );
    for (const block of uniq(listings.flatMap(({ blocks }) => [...blocks.keys()]))) {
      if (block >= this.#until) continue;
      const ours = logsAt(this.#stored, block);
      const [same, other] = partition(
        this.#answers.filter(({ range }) => contains([range], block)),
        ({ via, listing }) => agrees({ via, logs: logsAt(listing, block) }, ours),
      );
      if (other.length === 0) continue;
      if (!other.every(({ listing }) => onlyLacks(logsAt(listing, block), ours))) doubtful.push(block);
      else if (same.length === 0) (hasReceipts ? doubtful : this.#unsettled).push(block);
    }
    const [first] = this.#unsettled;
    if (first !== undefined) this.#unchecked.push(`From block ${first} on, some stored logs are at no endpoint.`);
    return uniq(doubtful).sort((a, b) => a - b);
  }

  async #settle(doubtful: number[]): Promise<void> {
    let checked = 0;
    for (const _ of affordablePieces(this.#step.host.meter, 0.5).take(
      Math.min(CROSS_CHECKS_PER_PIECE, doubtful.length),
    )) {
      await this.#crossCheck(doubtful[checked++] as number);
    }
    const [next, last] = [doubtful[checked], doubtful.at(-1)];
    if (next === undefined || last === undefined) return;

    // Where a node has lost a whole stretch, an answer that has just proved to be right supplies the rest of it.
    const fuller = this.#answers.find(
      ({ listing, range }) =>
        doubtful.every(
          (block) => contains([range], block) && onlyLacks(logsAt(this.#stored, block), logsAt(listing, block)),
        ) &&
        [...this.#stored.blocks].every(([block, logs]) => block > last || includesAll(logsAt(listing, block), logs)),
    );
    const [proof] = this.#repairs;
    if (!fuller || !proof || this.#repairs.length < checked) this.#until = next;
    else this.#repairs.push({ endpoint: proof.endpoint, ...fuller.via, range: [next, last + 1] });
  }

  async #crossCheck(block: number): Promise<void> {
    const verdict = await crossCheckBlock(this.#reader, this.#step, block);
    if (verdict.kind === "right") return;
    if (verdict.kind === "unknown") {
      this.#unchecked.push(`block ${block}: ${verdict.reason}`);
      this.#unsettled.push(block);
      return;
    }
    const outcome =
      verdict.kind === "wrong" ? "It is being read again." : "Add an endpoint to settle it, or accept the block.";
    this.#mismatches.push({ kind: "block", number: block, text: `block ${block}: ${verdict.reason}. ${outcome}` });
    if (verdict.kind === "wrong") this.#repairs.push({ range: [block, block + 1], ...verdict.via });
  }
}

/** Compares the range's first blocks. Unless it is `thorough`, it reads the receipts of only a few. */
export async function auditLogs(
  reader: BlockReader,
  step: EventsStep,
  [from, to]: Range,
  thorough: boolean,
): Promise<LogsPiece> {
  const stored = await listStored(step, [from, thorough ? Math.min(to, from + RECEIPTS_PER_PIECE) : to]);
  return new LogsAudit(reader, step, from, stored).run(thorough);
}

/** As many blocks without stored logs as with them: a log that was lost may have been its block's only one. */
function sample(stored: Listing, range: Range, count: number): Ranges {
  const withLogs = [...stored.blocks.keys()].filter((block) => contains([range], block));
  const without = subtract([range], asRanges(withLogs));
  const some = <T>(items: readonly T[]) => sampleSize(items, Math.min(items.length, Math.max(1, count)));
  const empty = some(
    without.flatMap(([first, end]) =>
      Array.from({ length: Math.min(end - first, count + 1) }, () => randomInt(first, end)),
    ),
  );
  return uniq([...some(withLogs), ...empty]).map((block) => [block, block + 1]);
}

// The audit of stored logs: against every endpoint's `eth_getLogs`, and against receipts.
import { difference, range as numbers, randomInt, sampleSize, uniq } from "es-toolkit";
import {
  between,
  contains,
  intersect,
  type Range,
  type Ranges,
  size,
  subtract,
  union,
} from "../../../../core/ranges.ts";
import { coverageBehindCursor } from "../../../../sync/stream/coverage.ts";
import type { Findings, Mismatch } from "../../../../sync/stream/findings.ts";
import type { EventsStep, Repair } from "../state.ts";
import {
  type BlockReader,
  haveSameLogs,
  includesAll,
  judgeBlock,
  type Listing,
  listFrom,
  listStored,
} from "./witnesses.ts";

/** A busy block's receipts are a megabyte. */
const RECEIPTS_PER_PIECE = 20;
/** Each costs two requests or more for every endpoint. */
const JUDGED_PER_PIECE = 4;

const logsAt = (listing: Listing, block: number) => listing.blocks.get(block) ?? [];

function differing(a: Listing, b: Listing, until: number): number[] {
  const blocks = uniq([...a.blocks.keys(), ...b.blocks.keys()]);
  return blocks.filter((block) => block < until && !haveSameLogs(logsAt(a, block), logsAt(b, block)));
}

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

/** Compares the range's first blocks. Unless it is `thorough`, it reads the receipts of only a few. */
export async function auditLogs(
  reader: BlockReader,
  step: EventsStep,
  [from, to]: Range,
  thorough: boolean,
): Promise<LogsPiece> {
  const stored = await listStored(step, [from, thorough ? Math.min(to, from + RECEIPTS_PER_PIECE) : to]);
  let { until } = stored;
  const unchecked: string[] = [];
  const listings = new Map<string, Listing>();
  for (const { name: endpoint } of reader.rpc.endpoints) {
    const listing = await listFrom(reader, step, [from, until], { endpoint });
    if (typeof listing === "string") unchecked.push(`${endpoint} gave no logs from block ${from}: ${listing}`);
    else {
      listings.set(endpoint, listing);
      until = Math.min(until, listing.until);
    }
  }

  // An endpoint that only lacks logs which another one confirms needs no closer look.
  const all = [...listings.values()];
  const isConfirmed = (block: number) =>
    all.some((listing) => haveSameLogs(logsAt(listing, block), logsAt(stored, block))) &&
    all.every((listing) => includesAll(logsAt(stored, block), logsAt(listing, block)));
  const suspects = all.flatMap((listing) => differing(stored, listing, until)).filter((block) => !isConfirmed(block));
  const earlier = intersect(step.state.audit?.wrong.block ?? [], [[from, until]]);
  suspects.push(...earlier.flatMap(([first, end]) => numbers(first, Math.min(end, first + JUDGED_PER_PIECE + 1))));

  const byReceipts: Range[] = [];
  for (const wanted of thorough
    ? between(from, until)
    : sample(stored, [from, until], step.host.settings.AUDIT_POINTS)) {
    const listing = await listFrom(reader, step, wanted, { receipts: true });
    if (typeof listing === "string") {
      unchecked.push(`No receipts were compared from block ${wanted[0]} to ${until - 1}: ${listing}`);
      break;
    }
    if (listing.until < wanted[1] && thorough) until = listing.until;
    const read = numbers(wanted[0], listing.until);
    suspects.push(...read.filter((block) => String(logsAt(listing, block)) !== String(logsAt(stored, block))));
    byReceipts.push([wanted[0], listing.until]);
  }

  const doubtful = uniq(suspects)
    .filter((block) => block < until)
    .sort((a, b) => a - b);
  const mismatches: Mismatch[] = [];
  const repairs: Repair[] = [];
  const unsettled: number[] = [];
  let next = doubtful[JUDGED_PER_PIECE];
  for (const block of doubtful.slice(0, JUDGED_PER_PIECE)) {
    const verdict = await judgeBlock(reader, step, block);
    if (verdict.kind === "right") continue;
    if (verdict.kind === "unknown") {
      unchecked.push(`block ${block}: ${verdict.reason}`);
      unsettled.push(block);
      continue;
    }
    const outcome =
      verdict.kind === "wrong" ? "It is being read again." : "Add an endpoint to settle it, or accept the block.";
    mismatches.push({ kind: "block", number: block, text: `block ${block}: ${verdict.reason}. ${outcome}` });
    if (verdict.kind === "wrong") repairs.push({ range: [block, block + 1], ...verdict.via });
  }

  // Where a node has lost a whole stretch, an endpoint that has just proved to be right supplies the rest of it.
  const rest = doubtful.slice(JUDGED_PER_PIECE);
  const [last] = rest.slice(-1);
  if (next !== undefined && last !== undefined && repairs.length === JUDGED_PER_PIECE) {
    const isFuller = (listing: Listing) =>
      difference(doubtful, differing(stored, listing, until)).length === 0 &&
      [...stored.blocks].every(([block, logs]) => block >= until || includesAll(logsAt(listing, block), logs));
    const [endpoint] = [...listings].find(([, listing]) => isFuller(listing)) ?? [];
    if (endpoint !== undefined) {
      repairs.push({ range: [next, last + 1], endpoint });
      next = undefined;
    }
  }

  until = next ?? until;
  const answered = intersect(listings.size > 0 ? [[from, until]] : union(byReceipts), [[from, until]]);
  const compared = subtract(answered, union(unsettled.map((block): Range => [block, block + 1])));
  return {
    findings: { checked: size(compared), compared: { block: compared }, mismatches, unchecked },
    repairs,
    until,
  };
}

/** As many blocks without stored logs as with them: a log that was lost may have been its block's only one. */
function sample(stored: Listing, range: Range, count: number): Ranges {
  const withLogs = [...stored.blocks.keys()].filter((block) => contains([range], block));
  const without = subtract([range], union(withLogs.map((block): Range => [block, block + 1])));
  const some = <T>(items: readonly T[]) => sampleSize(items, Math.min(items.length, Math.max(1, count)));
  const empty = some(
    without.flatMap(([first, end]) =>
      Array.from({ length: Math.min(end - first, count + 1) }, () => randomInt(first, end)),
    ),
  );
  return uniq([...some(withLogs), ...empty]).map((block) => [block, block + 1]);
}

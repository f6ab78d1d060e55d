// Finds the block at which a row began to differ from the chain. The tables keep no history, so the stored logs are
// replayed into staged copies. A stretch after which the row agrees is kept, and one after which it differs is halved.
import { RowCache } from "../../../../store/row-cache.ts";
import type { Row } from "../../../../store/table.ts";
import { stage, staged, type Write } from "../../../../store/write.ts";
import { readLimit } from "../../../../sync/stream/event-log.ts";
import { projectEvents } from "../../../../sync/stream/ingest.ts";
import type { RpcClient } from "../../rpc/client.ts";
import type { EventsStep } from "../state.ts";
import type { Difference } from "./report.ts";
import { callSite, type Reading, type RowCheck } from "./rows.ts";

export interface Search {
  /** The staged tables are as of this block, at which the row agrees or does not exist yet. */
  agrees: number;
  differs: number;
  /** Whether the row exists at `agrees`. */
  exists: boolean;
  /**
   * For a row that was wrong from its first write: a block at which the chain has no values for it, and one at which it
   * has. If it had some before that write, the log that should have made the row is the likely loss.
   */
  origin?: { blank: number; filled: number };
  /** Of the history that has been replayed. */
  epoch: string;
}

export const projectedTables = ({ definition }: EventsStep) => definition.projection?.tables ?? [];

function beginSearch(step: EventsStep, { block }: Difference): { search: Search; writes: Write[] } {
  const { wanted, state } = step;
  const search = {
    agrees: wanted.start - 1,
    differs: Math.min(block, state.cursor),
    exists: false,
    epoch: state.epoch,
  };
  return { search, writes: stage(projectedTables(step)) };
}

/** The chain's values for the row at a block. Undefined where the chain has none, as before a token is minted. */
async function valuesAt(step: EventsStep, rpc: RpcClient, check: RowCheck, row: Row, block: number) {
  const [reading] = (await check.read([row], rpc, await callSite(step, rpc, block))) as [Reading];
  if (reading.kind === "read") return reading.values;
  if (reading.kind === "threw" && reading.reverted) return undefined;
  throw reading.error;
}

/** Halves what is left to search, or goes as far towards that as one read of the stored logs does. */
async function narrow(step: EventsStep, rpc: RpcClient, check: RowCheck, { key }: Difference, search: Search) {
  const middle = Math.floor((search.agrees + search.differs) / 2);
  const { events, until } = await step.log.readPositions(
    step.db,
    [search.agrees + 1, middle + 1],
    readLimit(step.budget),
  );
  const rows = new RowCache(step.host.stagedDb(projectedTables(step)));
  const { applied, writes } = await projectEvents(step, events, rows);
  const block = (events[applied.length]?.block ?? until) - 1;
  if (block === search.agrees) return { search, writes };

  const row = await check.find(rows, key);
  const values = row && (await valuesAt(step, rpc, check, row, block));
  if (row && values && check.compare(row, values)) return { search: { ...search, differs: block }, writes };
  const next = { ...search, agrees: block, exists: row !== undefined };
  return { search: next, writes: [...staged(rows.writes()), ...writes] };
}

const isBlank = (value: unknown): boolean => !value || /^0x0*$/.test(String(value));

/** Halves the blocks in which the chain may have come to have values for the row. */
async function narrowOrigin(step: EventsStep, rpc: RpcClient, check: RowCheck, { key }: Difference, search: Search) {
  const row = await check.find(new RowCache(step.db), key);
  if (!row) return { ...search, exists: true };
  const { blank, filled } = search.origin ?? { blank: step.wanted.start - 1, filled: search.differs };
  // Mostly the chain has nothing just before the write either, and one look shows that.
  const block = search.origin ? Math.floor((blank + filled) / 2) : filled - 1;
  const values = block > blank ? await valuesAt(step, rpc, check, row, block) : undefined;
  const origin = Object.values(values ?? {}).every(isBlank) ? { blank: block, filled } : { blank, filled: block };
  return { ...search, origin };
}

/** The search after its next piece, with what to commit. Null once it has ended. */
export async function searchOn(
  step: EventsStep,
  rpc: RpcClient,
  check: RowCheck,
  difference: Difference,
  search: Search | null,
): Promise<{ search: Search; writes?: Write[] } | null> {
  if (!search) return beginSearch(step, difference);
  const { agrees, differs, exists, origin } = search;
  if (differs > agrees + 1) return narrow(step, rpc, check, difference, search);
  if (exists || (origin && origin.filled <= origin.blank + 1)) return null;
  return { search: await narrowOrigin(step, rpc, check, difference, search) };
}

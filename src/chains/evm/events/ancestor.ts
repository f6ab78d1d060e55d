import { and, desc, eq, gte } from "drizzle-orm";
import { maxBy } from "es-toolkit";
import { undoLog } from "../../../sync/stream/undo-table.ts";
import { fetchAroundEmptyHeight, fetchHeader, type Header } from "../chain.ts";
import type { RpcClient } from "../rpc/client.ts";
import type { EventsStep } from "./state.ts";

interface Mark {
  block: number;
  hash: string | null;
}

/** Each look among the stored logs goes this many times as far back. */
const GALLOP = 4;

/** A search stops narrowing in time to leave the rollback what it needs. */
const RESERVED_CALLS = 12;

/** Whether the node's chain has that block. A node that cannot tell, as one that lags, makes it throw. */
export async function isOnChain(node: RpcClient, { block, hash }: Mark): Promise<boolean> {
  try {
    return (await fetchHeader(node, { block })).hash === hash;
  } catch (error) {
    await fetchAroundEmptyHeight(node, block, error);
    return false;
  }
}

/** Where each commit that can be undone began, newest first. */
async function commitMarks({ db, number }: EventsStep): Promise<Mark[]> {
  const entries = await db
    .select({ before: undoLog.before })
    .from(undoLog)
    .where(and(eq(undoLog.source, number), gte(undoLog.cursor, 0), eq(undoLog.part, 0)))
    .orderBy(desc(undoLog.cursor));
  return entries.map(({ before }) => ({ block: before.cursor, hash: before.hash }));
}

/** The newest of the marks that is still on the chain. */
async function amongCommits(node: RpcClient, marks: readonly Mark[], head: number): Promise<number | undefined> {
  // Only what lies before the start has no hash, and there nothing is stored that a reorg could change.
  const holds = async (mark: Mark) => mark.hash === null || (mark.block <= head && isOnChain(node, mark));

  let [gone, kept] = [-1, marks.length];
  while (kept - gone > 1) {
    // Most reorgs are shallow, so the search begins at the newest.
    const index = Math.min(2 * gone + 2, (gone + kept) >> 1);
    if (await holds(marks[index] as Mark)) kept = index;
    else gone = index;
  }
  return marks[kept]?.block;
}

/** Among the stored logs before a block that has been replaced, the newest block that is still on the chain. */
async function amongLogs(node: RpcClient, step: EventsStep, replaced: number): Promise<number> {
  const { log, db, host, wanted } = step;
  const canAfford = () => Math.min(host.meter.queriesLeft, host.meter.requestsLeft) > RESERVED_CALLS;
  let gone = replaced;
  let kept: number | null = null;
  for (let back = 1; kept === null || (gone - kept > 1 && canAfford()); back *= GALLOP) {
    const height: number = kept === null ? gone - back : Math.floor((gone + kept) / 2);
    const stored = await log.lastAt(db, height);
    if (!stored || (await isOnChain(node, { block: stored.block, hash: stored.blockHash }))) kept = height;
    else gone = stored.block;
  }
  // Blocks without stored logs may have logs on the new branch, so only a stored log's block is known to be unchanged.
  return (await log.lastAt(db, kept))?.block ?? wanted.start - 1;
}

/** After the block at the cursor has been replaced: the newest one that is known to be as it was stored. */
export async function findAncestor(node: RpcClient, step: EventsStep, head = step.state.cursor): Promise<number> {
  const marks = await commitMarks(step);
  const oldest = marks.at(-1)?.block ?? step.state.cursor;
  return (await amongCommits(node, marks, head)) ?? amongLogs(node, step, Math.min(oldest, head + 1));
}

/** Whether a node whose head is before the cursor is on another branch, and does not merely lag. */
export async function isShorterBranch(node: RpcClient, step: EventsStep, head: Header): Promise<boolean> {
  const { log, db, state } = step;
  const newest = await log.lastAt(db, state.cursor);
  // No block is dated after its descendants.
  if (newest && newest.block > head.block && newest.timestamp < head.time) return true;
  // A node that stopped long ago, on a branch that was then abandoned, must not cost what is final.
  if (head.block <= (state.finalized ?? -1)) return false;

  const stored = await log.lastAt(db, head.block);
  const marks = [...(await commitMarks(step)), ...(stored ? [{ block: stored.block, hash: stored.blockHash }] : [])];
  const reached = marks.filter(({ block, hash }) => block <= head.block && hash !== null);
  const mark = maxBy(reached, ({ block }) => block);
  if (!mark) return false;
  return mark.block === head.block ? mark.hash !== head.hash : !(await isOnChain(node, mark));
}

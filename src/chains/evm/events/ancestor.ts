import { and, desc, eq, gte } from "drizzle-orm";
import { maxBy } from "es-toolkit";
import { lastSurviving } from "../../../sync/stream/rollback.ts";
import { undoLog } from "../../../sync/stream/undo-table.ts";
import { fetchAroundEmptyHeight, fetchHeader, type Header } from "../chain.ts";
import type { RpcClient } from "../rpc/client.ts";
import type { EventsStep } from "./state.ts";

interface StoredBlock {
  block: number;
  hash: string | null;
}

/** The search among the stored logs is exponential: each probe goes this many times as far back. */
const SEARCH_GROWTH = 4;

/** A search stops narrowing in time to leave the rollback what it needs. */
const RESERVED_CALLS = 12;

/** Whether the node's chain has that block. A node that cannot tell, as one that lags, makes it throw. */
export async function isOnChain(node: RpcClient, { block, hash }: StoredBlock): Promise<boolean> {
  try {
    return (await fetchHeader(node, { block })).hash === hash;
  } catch (error) {
    await fetchAroundEmptyHeight(node, block, error);
    return false;
  }
}

/** Where each commit that can be undone began, newest first. */
async function commitStarts({ db, number }: EventsStep): Promise<StoredBlock[]> {
  const entries = await db
    .select({ before: undoLog.before })
    .from(undoLog)
    .where(and(eq(undoLog.source, number), gte(undoLog.cursor, 0), eq(undoLog.part, 0)))
    .orderBy(desc(undoLog.cursor));
  return entries.map(({ before }) => ({ block: before.cursor, hash: before.hash }));
}

/** The newest of those blocks that is still on the chain. */
async function searchCommits(
  node: RpcClient,
  candidates: readonly StoredBlock[],
  head: number,
): Promise<number | undefined> {
  // Only what lies before the start has no hash, and there nothing is stored that a reorg could change.
  const holds = async (candidate: StoredBlock) =>
    candidate.hash === null || (candidate.block <= head && isOnChain(node, candidate));

  let [gone, kept] = [-1, candidates.length];
  while (kept - gone > 1) {
    // Most reorgs are shallow, so the search begins at the newest.
    const index = Math.min(2 * gone + 2, (gone + kept) >> 1);
    if (await holds(candidates[index] as StoredBlock)) kept = index;
    else gone = index;
  }
  return candidates[kept]?.block;
}

/** Among the stored logs before a block that has been replaced, the newest block that is still on the chain. */
async function searchLogs(node: RpcClient, step: EventsStep, replaced: number): Promise<number> {
  const { host, wanted } = step;
  const canAfford = () => Math.min(host.meter.queriesLeft, host.meter.requestsLeft) > RESERVED_CALLS;
  let gone = replaced;
  let kept: number | null = null;
  for (let back = 1; kept === null || (gone - kept > 1 && canAfford()); back *= SEARCH_GROWTH) {
    const height: number = kept === null ? gone - back : Math.floor((gone + kept) / 2);
    const stored = await lastSurviving(step, height);
    if (!stored || (await isOnChain(node, { block: stored.block, hash: stored.blockHash }))) kept = height;
    else gone = stored.block;
  }
  // Blocks without stored logs may have logs on the new branch, so only a stored log's block is known to be unchanged.
  return (await lastSurviving(step, kept))?.block ?? wanted.start - 1;
}

/** After the block at the cursor has been replaced: the newest one that is known to be as it was stored. */
export async function findAncestor(node: RpcClient, step: EventsStep, head = step.state.cursor): Promise<number> {
  const candidates = await commitStarts(step);
  const oldest = candidates.at(-1)?.block ?? step.state.cursor;
  return (await searchCommits(node, candidates, head)) ?? searchLogs(node, step, Math.min(oldest, head + 1));
}

/** Whether a node whose head is before the cursor is on another branch, and does not merely lag. */
export async function isShorterBranch(node: RpcClient, step: EventsStep, head: Header): Promise<boolean> {
  const { state } = step;
  const newest = await lastSurviving(step, state.cursor);
  // No block is dated after its descendants.
  if (newest && newest.block > head.block && newest.timestamp < head.time) return true;
  // A node that stopped long ago, on a branch that was then abandoned, must not cost what is final.
  if (head.block <= (state.finalized ?? -1)) return false;
  // The cursor's own block is a descendant too, though it may have no logs.
  if (state.through !== null && state.through < head.time) return true;

  const stored = await lastSurviving(step, head.block);
  const candidates = [
    ...(await commitStarts(step)),
    ...(stored ? [{ block: stored.block, hash: stored.blockHash }] : []),
  ];
  const reached = candidates.filter(({ block, hash }) => block <= head.block && hash !== null);
  const candidate = maxBy(reached, ({ block }) => block);
  if (!candidate) return false;
  return candidate.block === head.block ? candidate.hash !== head.hash : !(await isOnChain(node, candidate));
}

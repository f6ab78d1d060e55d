import { and, desc, eq } from "drizzle-orm";
import { undoLog } from "../../../sync/stream/undo-table.ts";
import type { RpcClient } from "../rpc/client.ts";
import { fetchAroundEmptyHeight, fetchHeader } from "../state/chain.ts";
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

/** Among the commits that can be undone, the newest position that is still on the chain. */
async function amongCommits(
  node: RpcClient,
  { db, number }: EventsStep,
): Promise<{ ancestor?: number; oldest?: number }> {
  const entries = await db
    .select({ before: undoLog.before })
    .from(undoLog)
    .where(and(eq(undoLog.source, number), eq(undoLog.part, 0)))
    .orderBy(desc(undoLog.cursor));
  const marks = entries.map(({ before }) => ({ block: before.cursor, hash: before.hash }));
  // Only what lies before the start has no hash, and there nothing is stored that a reorg could change.
  const holds = async (mark: Mark) => mark.hash === null || isOnChain(node, mark);

  let [gone, kept] = [-1, marks.length];
  while (kept - gone > 1) {
    // Most reorgs are shallow, so the search begins at the newest.
    const index = Math.min(2 * gone + 2, (gone + kept) >> 1);
    if (await holds(marks[index] as Mark)) kept = index;
    else gone = index;
  }
  return { ancestor: marks[kept]?.block, oldest: marks.at(-1)?.block };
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
export async function findAncestor(node: RpcClient, step: EventsStep): Promise<number> {
  const { ancestor, oldest = step.state.cursor } = await amongCommits(node, step);
  return ancestor ?? amongLogs(node, step, oldest);
}

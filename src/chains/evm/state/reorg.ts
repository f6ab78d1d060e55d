import { DAY } from "../../../core/time.ts";
import type { Anchor } from "../../../sync/grid/state.ts";
import { fetchHead, fetchHeader, type Header, nullIfFailed } from "../chain.ts";
import type { RpcClient } from "../rpc/client.ts";

/**
 * Looks for the anchors on the chain, newest first, until one is still there. Null unless a newer one has been
 * replaced; otherwise the oldest replaced block seen, and the time from which points have to be read again.
 */
export async function findReorg(
  rpc: RpcClient,
  anchors: readonly Anchor[],
): Promise<{ block: number; from: number } | null> {
  let replaced: Anchor | undefined;
  let head: Header | null | undefined;
  for (const anchor of anchors.toReversed()) {
    const mayExist = !head || head.block >= anchor.block;
    const header = mayExist ? await fetchHeader(rpc, { block: anchor.block }).catch(nullIfFailed) : null;
    if (header?.hash === anchor.hash) return replaced ? { block: replaced.block, from: anchor.ts + 1 } : null;

    // A lower head may be a slow node's. It shows a reorg only if it is later than the anchor's instant.
    if (!header) head ??= await fetchHead(rpc, anchor.ts + 1).catch(nullIfFailed);
    if (header?.hash || (head && head.block < anchor.block && head.time > anchor.ts)) replaced = anchor;
    else if (!replaced && (!head || head.block >= anchor.block)) return null;
  }
  return replaced ? { block: replaced.block, from: replaced.ts - DAY } : null;
}

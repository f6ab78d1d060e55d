import { textVariables } from "../../../core/settings.ts";
import { describeDuration, HOUR, MINUTE, nowSeconds } from "../../../core/time.ts";
import type { Host } from "../../../runtime/source.ts";
import type { GridState, Head } from "../../../sync/grid/state.ts";
import { dueUntil } from "../../../sync/grid/status.ts";
import { fetchFinalized, fetchHead, MAX_FINALITY_SECONDS } from "../chain.ts";
import type { RpcClient } from "../rpc/client.ts";
import type { EvmSource } from "./evm-source.ts";

/** A node's head trails the clock by a block or so. Beyond this it has stopped, or the chain has. */
export const FROZEN_AFTER = 2 * MINUTE;

/** A head that is dated later than this shows a fault in the chain's clock. */
export const latestCredibleTime = (source: EvmSource, now: number): number =>
  now + Math.max(HOUR, source.maxLagSeconds);

/** By default the tag is used only where waiting for it is short beside both the interval and the lag allowed. */
function usesFinalizedTag(source: EvmSource, { env, maxLagSeconds }: Host): boolean {
  const isStated = source.finalitySeconds !== null || "FINALITY_SECONDS" in textVariables(env);
  const canWait = Math.min(source.interval, maxLagSeconds) >= HOUR;
  return source.requiresFinalized || (!isStated && canWait);
}

/** The state with the chain's newest block, the instant up to which that makes points final, and its clock's fault. */
export async function withNewHead(
  rpc: RpcClient,
  source: EvmSource,
  host: Host,
  state: GridState,
): Promise<GridState & { head: Head }> {
  const now = nowSeconds();
  // Even without a finality margin, a point needs some block after it.
  const margin = Math.max(1, state.finalitySeconds);
  const maxTime = latestCredibleTime(source, now);
  const [{ block, time }, tagged] = await Promise.all([
    fetchHead(rpc, dueUntil(now, state) - state.interval + margin, maxTime),
    usesFinalizedTag(source, host) ? fetchFinalized(rpc, source.requiresFinalized) : null,
  ]);
  // By default a chain that finalizes more slowly, or has stalled, is not waited for.
  const isRecent = tagged && tagged.block > 0 && time - tagged.time <= MAX_FINALITY_SECONDS;
  const finalized = isRecent || source.requiresFinalized ? tagged : null;
  const horizon = Math.min(Math.min(time, now) - margin, (finalized?.time ?? time) - 1);

  // A head that steps backwards comes from a slower node, and takes nothing back.
  const known = state.clockFault ? null : state.head;
  const head = known && known.horizon > horizon ? known : { block, time, horizon, finalizedBlock: finalized?.block };
  return { ...state, head, clockFault: time > maxTime ? describeFutureHead(block, time, now) : null };
}

function describeFutureHead(block: number, time: number, now: number): string {
  return time > 100 * now
    ? `The newest block, ${block}, has the timestamp ${time}: the chain seems to count milliseconds, not seconds.`
    : `The newest block, ${block}, is dated ${describeDuration(time - now)} ahead of this clock.`;
}

/** For when the point at `ts` is due and the head has not made it final: how long to wait, or why not to. */
export function waitForHead(head: Head, ts: number, finalitySeconds: number): { seconds?: number; problem?: string } {
  const now = nowSeconds();
  if (now - head.time > FROZEN_AFTER) {
    const age = describeDuration(now - head.time);
    return {
      problem: `The newest block on any node, ${head.block}, is ${age} old: the node is frozen or the chain has halted.`,
    };
  }
  if (now - head.horizon > finalitySeconds + MAX_FINALITY_SECONDS) {
    return { problem: `The finalized block, ${head.finalizedBlock}, is ${describeDuration(now - head.horizon)} old.` };
  }
  return { seconds: Math.max(4, ts - head.horizon) };
}

import { nowSeconds } from "../../../core/time.ts";
import { stepBudget } from "../../../runtime/budget.ts";
import type { HeadHost, HeadPoint } from "../../../runtime/source.ts";
import { isActive } from "../../../sync/grid/state.ts";
import { fetchHead } from "../chain.ts";
import { RpcClient } from "../rpc/client.ts";
import { Caller } from "./caller.ts";
import type { EvmSource } from "./evm-source.ts";
import { FROZEN_AFTER, latestCredibleTime } from "./head.ts";
import { Reader } from "./reader.ts";
import { Timeline } from "./timeline.ts";

/** Someone is waiting for the answer, so a node that fails is given up on soon. */
const SECONDS = 4;
const RETRIES = 2;

/** Reads every series at the newest block. It has a client of its own, so that its failures hold up no indexing. */
export function headReader(source: EvmSource, { env, settings, log, redact }: HeadHost): () => Promise<HeadPoint> {
  const impatient = {
    ...settings,
    RPC_TIMEOUT: Math.min(SECONDS, settings.RPC_TIMEOUT),
    RPC_MAX_RETRIES: Math.min(RETRIES, settings.RPC_MAX_RETRIES),
  };
  const rpc = new RpcClient(source.rpcUrls(env), source.chainId, { settings: impatient, log, redact });

  async function read(): Promise<HeadPoint> {
    const now = nowSeconds();
    const maxTime = latestCredibleTime(source, now);
    const head = await fetchHead(rpc, now - FROZEN_AFTER, maxTime);
    const { block, time } = head;
    const timeline = new Timeline(null);
    timeline.add(head);
    // By number, two requests could be answered from different blocks of the same height.
    timeline.addStoredHash(block, head.hash);

    const active = source.series.filter((series) => isActive(series, null, block));
    const readings = await new Reader(new Caller(rpc, source, timeline, head)).read(block, active);
    return { block, blockTime: time, staleAt: time > maxTime ? 0 : time + FROZEN_AFTER, readings };
  }
  return () => rpc.within({ requests: stepBudget(settings).requests, seconds: SECONDS }, read);
}

// What `tidemark registry verify` does alike for an EVM source of series and one of events.
import { BudgetSpentError } from "../../core/errors.ts";
import { describeDuration, nowSeconds } from "../../core/time.ts";
import { type Check, type Checklist, note } from "../../runtime/verify.ts";
import { fetchHead, type Header } from "./chain.ts";
import { RpcClient } from "./rpc/client.ts";

/** Someone is waiting for the report, so a node that fails is given up on soon. */
const RETRIES = 2;

/** Checks that share one client of these nodes, which compares the chain id before its first call. */
export function nodeChecklist<Probe>(
  { urls, chainId }: { urls: readonly string[]; chainId: number },
  scope: string,
  checks: readonly Check<Probe>[],
  openProbe: (rpc: RpcClient, head: Header) => Probe,
): Checklist<Probe> {
  return {
    scope,
    checks,
    isOverBudget: (error) => error instanceof BudgetSpentError,
    connect({ settings, log, redact }, budget, work) {
      const RPC_MAX_RETRIES = Math.min(RETRIES, settings.RPC_MAX_RETRIES);
      const rpc = new RpcClient(urls, chainId, { settings: { ...settings, RPC_MAX_RETRIES }, log, redact });
      return rpc.within(budget, async () => work(openProbe(rpc, await fetchHead(rpc))));
    },
  };
}

export function headCheck(endpoint: string, maxLagSeconds: number): Check<{ head: Header }> {
  return {
    subject: `${endpoint} head`,
    async run({ head }) {
      const age = nowSeconds() - head.time;
      return age > maxLagSeconds ? [note(`its newest block, ${head.block}, is ${describeDuration(age)} old`)] : [];
    },
  };
}

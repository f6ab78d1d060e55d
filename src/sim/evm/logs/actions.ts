/** What a test can do to a chain with transactions, and ask of it. */
import { books } from "./contracts.ts";
import type { Ledger } from "./ledger.ts";
import type { Stretch } from "./spec.ts";

export function ledgerActions(ledger: Ledger, timeOf: (block: number) => number) {
  const header = (block: number) => ({ block, hash: ledger.hashOf(block), time: timeOf(block) });
  function mine(stretches: Stretch[]) {
    for (const stretch of stretches) ledger.mine(stretch);
    return header(ledger.head);
  }
  return {
    header: (block: number | null) => header(block ?? ledger.head),
    mine,
    reorg({ depth, stretches }: { depth: number; stretches: Stretch[] }) {
      ledger.abandon(depth);
      return mine(stretches);
    },
    books: (block: number | null) => books(ledger.state, block ?? ledger.head),
    logs: ({ from = 0, to = ledger.head }: { from?: number; to?: number }) =>
      ledger.transactionsIn(from, to).flatMap(({ block, blockHash, time, index, hash, firstLogIndex, logs }) =>
        logs.map((log, position) => ({
          block,
          blockHash,
          timestamp: time,
          logIndex: firstLogIndex + position,
          transactionIndex: index,
          transactionHash: hash,
          ...log,
        })),
      ),
  };
}

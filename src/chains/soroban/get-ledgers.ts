import { type ContractEvent, LedgerCloseMeta, type TransactionMeta } from "@stellar/stellar-sdk/xdr";
import { sortBy } from "es-toolkit";
import { z } from "zod";
import { Fault } from "../../net/fault.ts";
import { call, type StellarConnection } from "./endpoint.ts";
import { eventId, LAST_OPERATION, LAST_TRANSACTION, ledgerEnd, type SorobanEvent } from "./event.ts";
import { prunedBefore } from "./failover.ts";
import { type EventBatch, seconds, withinLimit } from "./get-events.ts";

const replySchema = z.object({
  ledgers: z.array(z.object({ metadataXdr: z.string() })).min(1),
  latestLedger: z.int(),
  latestLedgerCloseTime: seconds,
});

/** Leaves out the diagnostic events, since they include events of calls that were rolled back. */
function eventsByOperation(meta: TransactionMeta): readonly (readonly ContractEvent[])[] {
  if (meta.type === "v4") return meta.v4.operations.map(({ events }) => events);
  return meta.type === "v3" ? [meta.v3.sorobanMeta?.events ?? []] : [];
}

/**
 * The events of those contracts in a whole ledger, with the ids and the order that `getEvents` gives them.
 * @see https://github.com/stellar/stellar-rpc/blob/b943a57d96ff34a2940a0217240a3c2574f8db1a/cmd/stellar-rpc/internal/db/event.go
 */
export function readLedger(metadataXdr: string, contracts: readonly string[]) {
  const { ledgerHeader, txProcessing } = LedgerCloseMeta.fromXdr(metadataXdr, "base64").value;
  const ledger = ledgerHeader.header.ledgerSeq;
  const closedAt = Number(ledgerHeader.header.scpValue.closeTime);

  const events: SorobanEvent[] = [];
  // An id ends in a count of the events, of any contract, that share its transaction and operation numbers.
  const counts = new Map<string, number>();
  function add(transaction: number, operation: number, txHash: string, { contractId, type, body }: ContractEvent) {
    const slot = `${transaction}/${operation}`;
    const index = counts.get(slot) ?? 0;
    counts.set(slot, index + 1);
    const contract = String(contractId?.toJson());
    if (type.name !== "contract" || !contracts.includes(contract)) return;
    const id = eventId(ledger, transaction, operation, index);
    const topics = body.v0.topics.map((topic) => topic.toJson());
    events.push({ id, ledger, closedAt, txHash, contract, topics, value: body.v0.data.toJson() });
  }

  for (const [place, { result, txApplyProcessing: meta }] of txProcessing.entries()) {
    const txHash = String(result.transactionHash.toJson());
    for (const { stage, event } of meta.type === "v4" ? meta.v4.events : []) {
      if (stage.name === "transactionEventStageBeforeAllTxs") add(0, 0, txHash, event);
      else if (stage.name === "transactionEventStageAfterTx") add(place + 1, LAST_OPERATION, txHash, event);
      else add(LAST_TRANSACTION, 0, txHash, event);
    }
    if (!["txSuccess", "txFeeBumpInnerSuccess"].includes(result.result.result.type)) continue;
    for (const [operation, emitted] of eventsByOperation(meta).entries()) {
      for (const event of emitted) add(place + 1, operation, txHash, event);
    }
  }
  return { ledger, closedAt, events: sortBy(events, ["id"]) };
}

/** The ledgers that follow `after`, whole. An archive has them long after it has dropped their events. */
export async function getLedgers(
  connection: StellarConnection,
  contracts: readonly string[],
  after: number,
  wanted: number,
): Promise<EventBatch> {
  const reply = await withinLimit(connection.endpoint, "getLedgers", wanted, (limit) =>
    call(connection, "getLedgers", { startLedger: after + 1, pagination: { limit } }, replySchema),
  ).catch((error) => {
    const oldest = error instanceof Fault && Number(/oldest ledger: (\d+)/.exec(error.message)?.[1]);
    throw oldest && oldest > after + 1 ? prunedBefore(oldest) : error;
  });

  const ledgers = reply.ledgers.map(({ metadataXdr }, index) => {
    const expected = after + 1 + index;
    try {
      const read = readLedger(metadataXdr, contracts);
      if (read.ledger === expected) return read;
    } catch {}
    throw new Fault("flaky", `its getLedgers reply has no readable ledger ${expected}`);
  });
  return {
    events: ledgers.flatMap(({ events }) => events),
    cursor: ledgerEnd(after + ledgers.length),
    closedAt: ledgers.at(-1)?.closedAt ?? null,
    head: { ledger: reply.latestLedger, closedAt: reply.latestLedgerCloseTime },
  };
}

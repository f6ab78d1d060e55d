import { type ContractEvent, LedgerCloseMeta, type TransactionMeta } from "@stellar/stellar-sdk/xdr";
import { z } from "zod";
import { type Endpoint, Fault } from "./endpoint.ts";
import { endOf, eventId, type SorobanEvent } from "./event.ts";
import { type Stretch, seconds, withinLimit } from "./get-events.ts";

const replySchema = z.object({
  ledgers: z.array(z.object({ metadataXdr: z.string() })).min(1),
  latestLedger: z.int(),
  latestLedgerCloseTime: seconds,
});

/** Never the diagnostic events: those of a call that was rolled back look like any other. */
function eventsByOperation(meta: TransactionMeta): readonly (readonly ContractEvent[])[] {
  if (meta.type === "v4") return meta.v4.operations.map(({ events }) => events);
  return meta.type === "v3" ? [meta.v3.sorobanMeta?.events ?? []] : [];
}

/** The events of those contracts in a whole ledger, under the ids that `getEvents` gives them. */
export function readLedger(metadataXdr: string, contracts: readonly string[]) {
  const { ledgerHeader, txProcessing } = LedgerCloseMeta.fromXdr(metadataXdr, "base64").value;
  const ledger = ledgerHeader.header.ledgerSeq;
  const closedAt = Number(ledgerHeader.header.scpValue.closeTime);

  const events: SorobanEvent[] = [];
  for (const [place, { result, txApplyProcessing }] of txProcessing.entries()) {
    if (!["txSuccess", "txFeeBumpInnerSuccess"].includes(result.result.result.type)) continue;
    for (const [operation, emitted] of eventsByOperation(txApplyProcessing).entries()) {
      for (const [index, { contractId, type, body }] of emitted.entries()) {
        const contract = String(contractId?.toJson());
        if (type.name !== "contract" || !contracts.includes(contract)) continue;
        const id = eventId(ledger, place + 1, operation, index);
        const [topics, value] = [body.v0.topics.map((topic) => topic.toJson()), body.v0.data.toJson()];
        events.push({ id, ledger, closedAt, txHash: String(result.transactionHash.toJson()), contract, topics, value });
      }
    }
  }
  return { ledger, closedAt, events };
}

/** The ledgers that follow `after`, whole. An archive has them long after it has dropped their events. */
export async function getLedgers(
  endpoint: Endpoint,
  contracts: readonly string[],
  after: number,
  wanted: number,
): Promise<Stretch> {
  const reply = await withinLimit(endpoint, "getLedgers", wanted, (limit) =>
    endpoint.call("getLedgers", { startLedger: after + 1, pagination: { limit } }, replySchema),
  ).catch((error) => {
    const oldest = error instanceof Fault && Number(/oldest ledger: (\d+)/.exec(error.message)?.[1]);
    throw oldest && oldest > after + 1 ? new Fault("dropped", `its ledgers begin at ${oldest}`, { oldest }) : error;
  });

  const ledgers = reply.ledgers.map(({ metadataXdr }, index) => {
    const expected = after + 1 + index;
    try {
      const read = readLedger(metadataXdr, contracts);
      if (read.ledger === expected) return read;
    } catch {}
    throw new Fault("failed", `its getLedgers reply has no readable ledger ${expected}`);
  });
  return {
    events: ledgers.flatMap(({ events }) => events),
    cursor: endOf(after + ledgers.length),
    closedAt: ledgers.at(-1)?.closedAt ?? null,
    head: { ledger: reply.latestLedger, closedAt: reply.latestLedgerCloseTime },
  };
}

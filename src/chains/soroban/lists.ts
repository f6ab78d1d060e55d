import { z } from "zod";
import { wholeNumber } from "../../core/settings.ts";
import { isoTime } from "../../core/time.ts";
import { defineList, type List, type RangeParameters } from "../../sync/stream/list.ts";
import type { SorobanEvent } from "./event.ts";
import { PLACES, POSITIONS_PER_SOURCE } from "./event-table.ts";
import { sorobanEvents } from "./schema.ts";
import { encodeValue, plain } from "./value.ts";

export const LAST_LEDGER = 999_999_999;

const eventSchema = z.object({
  id: z.string(),
  ledger: z.int(),
  closedAt: z.iso.datetime(),
  txHash: z.string(),
  contract: z.string(),
  topics: z.array(z.unknown()),
  value: z.unknown().meta({ description: "Integers of 64 bits and more are decimal strings, and bytes are hex" }),
  xdr: z.object({ topics: z.array(z.string()), value: z.string() }),
});

export function describeEvent({ id, ledger, closedAt, txHash, contract, topics, value }: SorobanEvent) {
  const decoded: { topics: unknown[]; value: unknown } = { topics: topics.map(plain), value: plain(value) };
  const xdr = { topics: topics.map(encodeValue), value: encodeValue(value) };
  return { id, ledger, closedAt: isoTime(closedAt), txHash, contract, ...decoded, xdr };
}

const ledger = wholeNumber(1, LAST_LEDGER);

/** `fromLedger` and `toLedger`, for a table whose keys have so many places for each ledger. */
export const ledgerRange = (keysPerPosition: number): RangeParameters => ({
  from: ["fromLedger", ledger.default(1)],
  to: ["toLedger", ledger.default(LAST_LEDGER).meta({ description: "Included." })],
  keysPerPosition,
});

export function eventList(id: string, contracts: readonly string[]): List {
  const isFollowed = (contract: string) => contracts.includes(contract);
  // An empty list would say that the contract has had no events.
  const contract = z
    .string()
    .trim()
    .toUpperCase()
    .refine(isFollowed, `expected one that ${id} follows: ${contracts.join(", ")}`);
  return defineList({
    path: `/v1/soroban/${id}/events`,
    summary: "Contract events, oldest first",
    source: id,
    table: sorobanEvents,
    raw: true,
    order: "asc",
    filters: {
      topic1: { column: sorobanEvents.topic1, schema: z.string().optional() },
      topic0: {
        column: sorobanEvents.topic0,
        schema: z.string().optional().meta({ description: "The first topic, as text." }),
      },
      contract: { column: sorobanEvents.contract, schema: contract.optional() },
    },
    range: ledgerRange(PLACES),
    keysPerSource: POSITIONS_PER_SOURCE,
    item: eventSchema,
    // The log keeps the events of contracts that the config no longer names.
    present: (rows) => rows.filter((row) => isFollowed(row.contract)).map(describeEvent),
  });
}

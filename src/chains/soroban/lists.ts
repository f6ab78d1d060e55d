import { z } from "zod";
import { between, union } from "../../core/ranges.ts";
import { wholeNumber } from "../../core/settings.ts";
import { isoTime } from "../../core/time.ts";
import type { SourceView } from "../../runtime/source-view.ts";
import { filterCoverage } from "../../sync/stream/coverage.ts";
import type { StreamSource } from "../../sync/stream/define.ts";
import { defineList, type List, type RangeParameters } from "../../sync/stream/list.ts";
import type { SorobanEvent } from "./event.ts";
import type { LogEntry } from "./log.ts";
import { KEYS_PER_LEDGER, KEYS_PER_SOURCE, sorobanEvents } from "./schema.ts";
import type { SorobanState } from "./state.ts";
import { plain } from "./value.ts";
import { valueEncoder } from "./value-codec.ts";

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

export function describeEvent(event: SorobanEvent, encode = valueEncoder()) {
  const { id, ledger, closedAt, txHash, contract, topics, value } = event;
  const decoded: { topics: unknown[]; value: unknown } = { topics: topics.map(plain), value: plain(value) };
  const xdr = { topics: topics.map(encode), value: encode(value) };
  return { id, ledger, closedAt: isoTime(closedAt), txHash, contract, ...decoded, xdr };
}

const ledger = wholeNumber(1, LAST_LEDGER);

/** `fromLedger` and `toLedger`, for a table whose keys have so many places for each ledger. */
export const ledgerRange = (keysPerPosition: number): RangeParameters => ({
  from: ["fromLedger", ledger.default(1)],
  to: ["toLedger", ledger.default(LAST_LEDGER).meta({ description: "Included." })],
  keysPerPosition,
});

export function eventList(
  source: StreamSource<LogEntry, SorobanState>,
  contracts: readonly string[],
  startLedger: number,
): List {
  const { id } = source;
  const stateIn = (view: SourceView) => source.view(view.state as SorobanState | null, 0).state;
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
    range: ledgerRange(KEYS_PER_LEDGER),
    keysPerSource: KEYS_PER_SOURCE,
    item: eventSchema,
    coverage(view, parameters) {
      if (typeof parameters.contract !== "string") return view.syncStatus.coverage;
      const state = stateIn(view);
      const { missing, ...rest } = filterCoverage(state, startLedger, parameters.contract);
      return { ...rest, missing: union(missing, between(state.cursor + 1, (state.head ?? 0) + 1)) };
    },
    // The log also keeps what earlier configs asked for: other contracts, and ledgers that no coverage vouches for.
    present(rows, { view }) {
      const { coverage } = stateIn(view);
      const firstLedger = (contract: string) => Math.min(startLedger, coverage[contract]?.[0]?.[0] ?? startLedger);
      const encode = valueEncoder();
      return rows
        .filter((row) => isFollowed(row.contract) && row.ledger >= firstLedger(row.contract))
        .map((row) => describeEvent(row, encode));
    },
  });
}

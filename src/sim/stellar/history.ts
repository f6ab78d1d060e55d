import { ContractEvent, type JsonValue, LedgerCloseMeta, ScVal } from "@stellar/stellar-sdk/xdr";
import { sortedIndexBy } from "es-toolkit/compat";
import { type Chain, type ClosedTransaction, type EncodedEvent, eventId } from "./chain.ts";
import { sha256 } from "./scval.ts";
import type { EndpointOptions, StellarStats } from "./spec.ts";

// The two methods that serve history, with a real node's limits and its exact refusals.

export class RpcRefusal extends Error {
  readonly code: number;

  constructor(code: number, message: string) {
    super(message);
    this.code = code;
  }
}

export const OVERLOADED = { code: -32001, message: "request exceeded processing limit threshold" };

export interface HistoryParams {
  startLedger?: number;
  endLedger?: number;
  filters?: { contractIds?: string[] }[];
  pagination?: { cursor?: string; limit?: number };
}

export function ledgerWindow(chain: Chain, { stalledAt = Infinity, retention = Infinity }: EndpointOptions) {
  const latestLedger = Math.min(chain.latest, stalledAt);
  return { latestLedger, oldestLedger: Math.max(chain.first, latestLedger - retention + 1) };
}

function refuseUnless(condition: unknown, message: string, code = -32602): asserts condition {
  if (!condition) throw new RpcRefusal(code, message);
}

/** The result as JSON text, since the events are kept that way. */
export function getEvents(
  chain: Chain,
  params: HistoryParams,
  options: EndpointOptions,
  sent: StellarStats["eventsSent"] = {},
): string {
  const { startLedger, endLedger, filters = [], pagination: { cursor, limit: asked = 100 } = {} } = params;
  const { pageLimit = 10_000, silentPageLimit = Infinity, scanCap = 10_000, closeTimeAhead = 0 } = options;
  refuseUnless(!cursor || (!startLedger && !endLedger), "ledger ranges and cursor cannot both be set");
  refuseUnless(cursor || startLedger, "startLedger must be positive");
  refuseUnless(asked <= pageLimit, `limit must not exceed ${pageLimit}`);
  refuseUnless(filters.length <= 5, "maximum 5 filters per request");
  const crowded = filters.findIndex(({ contractIds = [] }) => contractIds.length > 5);
  refuseUnless(crowded < 0, `filter ${crowded + 1} invalid: maximum 5 contract IDs per filter`);

  const { latestLedger, oldestLedger } = ledgerWindow(chain, options);
  const start = startLedger ?? Number(BigInt(cursor?.slice(0, 19) ?? 0) >> 32n);
  const inRange = start >= oldestLedger && start <= latestLedger;
  refuseUnless(inRange, `startLedger must be within the ledger range: ${oldestLedger} - ${latestLedger}`, -32600);

  const end = Math.min(start + scanCap, latestLedger + 1, endLedger ?? Infinity);
  const limit = Math.min(asked, silentPageLimit);
  const contracts = filters.flatMap(({ contractIds = [] }) => contractIds);
  const after = cursor ?? eventId(start, 0, 0, 0);
  const found = [];
  for (let index = sortedIndexBy(chain.events, { id: after } as never, "id"); found.length < limit; index++) {
    const event = chain.events[index];
    if (!event || event.ledger >= end) break;
    if (event.id !== cursor && (contracts.length === 0 || contracts.includes(event.contract))) found.push(event);
  }

  const { events = Infinity, ledgers = Infinity } = options.overloadedBeyond ?? {};
  refuseUnless(found.length <= events && end - start <= ledgers, OVERLOADED.message, OVERLOADED.code);

  for (const { contract } of found) sent[contract] = (sent[contract] ?? 0) + 1;
  const rest = JSON.stringify({
    cursor: found.length === limit ? found.at(-1)?.id : eventId(end - 1, 2 ** 20 - 1, 4095, 2 ** 32 - 1),
    latestLedger,
    oldestLedger,
    latestLedgerCloseTime: String(chain.closeTime(latestLedger) + closeTimeAhead),
    oldestLedgerCloseTime: String(chain.closeTime(oldestLedger)),
  });
  return `{"events":[${found.map(({ json }) => (options.repeats ? `${json},${json}` : json))}],${rest.slice(1)}`;
}

function contractEvent({ contract, topic, value }: EncodedEvent): JsonValue {
  const decode = (xdr: string) => ScVal.fromXdr(xdr, "base64").toJson();
  const body = { v0: { topics: topic.map(decode), data: decode(value) } };
  return ContractEvent.fromJson({ ext: "v0", contract_id: contract, type: "contract", body }).toJson();
}

function transactionMeta({ hash, failed, events: emitted, fees }: ClosedTransaction): JsonValue {
  const events = emitted.map(contractEvent);
  const meta = {
    ext: "v0",
    tx_changes_before: [],
    operations: failed ? [] : [{ ext: "v0", changes: [], events }],
    tx_changes_after: [],
    soroban_meta: null,
    events: fees.map((fee) => ({ stage: fee.stage, event: contractEvent(fee) })),
    diagnostic_events: events.map((event) => ({ in_successful_contract_call: !failed, event })),
  };
  const result: JsonValue = failed ? { tx_failed: [] } : { tx_success: [] };
  return {
    ext: "v0",
    result: { transaction_hash: hash, result: { fee_charged: "100", result, ext: "v0" } },
    fee_processing: [],
    tx_apply_processing: { v4: meta },
    post_tx_apply_fee_processing: [],
  };
}

function encodeLedger(chain: Chain, sequence: number) {
  const hash = sha256(`ledger ${sequence}`).toString("hex");
  const previous = sha256(`ledger ${sequence - 1}`).toString("hex");
  const ledgerCloseTime = String(chain.closeTime(sequence));
  const header = {
    ledger_version: 25,
    ledger_seq: sequence,
    previous_ledger_hash: previous,
    scp_value: { tx_set_hash: hash, close_time: ledgerCloseTime, upgrades: [], ext: "basic" },
    tx_set_result_hash: hash,
    bucket_list_hash: hash,
    skip_list: [hash, hash, hash, hash],
    ext: "v0",
    total_coins: "0",
    fee_pool: "0",
    id_pool: "0",
    inflation_seq: 0,
    base_fee: 100,
    base_reserve: 5_000_000,
    max_tx_set_size: 200,
  };
  const meta = LedgerCloseMeta.fromJson({
    v2: {
      ledger_header: { hash, header, ext: "v0" },
      tx_set: { v1: { previous_ledger_hash: previous, phases: [] } },
      tx_processing: chain.transactions(sequence).map(transactionMeta),
      ext: "v0",
      upgrades_processing: [],
      scp_info: [],
      evicted_keys: [],
      total_byte_size_of_live_soroban_state: "0",
    },
  });
  const headerXdr = meta.value.ledgerHeader.toXdr("base64");
  return { hash, sequence, ledgerCloseTime, headerXdr, metadataXdr: meta.toXdr("base64") };
}

export function getLedgers(chain: Chain, { startLedger = 0, pagination }: HistoryParams, options: EndpointOptions) {
  const { latestLedger, oldestLedger } = ledgerWindow(chain, options);
  const { cursor, limit = 50 } = pagination ?? {};
  const start = cursor ? Number(cursor) + 1 : startLedger;
  refuseUnless(limit <= 200, "limit must not exceed 200");
  refuseUnless(
    start >= (options.dataLake ? chain.first : oldestLedger) && start <= latestLedger,
    `start ledger (${start}) must be between the oldest ledger: ${oldestLedger} and the latest ledger: ${latestLedger} for this rpc instance`,
    -32600,
  );
  const length = Math.min(limit, latestLedger - start + 1);
  return {
    ledgers: Array.from({ length }, (_, index) => encodeLedger(chain, start + index)),
    cursor: String(start + length - 1),
    latestLedger,
    oldestLedger,
    latestLedgerCloseTime: chain.closeTime(latestLedger),
    oldestLedgerCloseTime: chain.closeTime(oldestLedger),
  };
}

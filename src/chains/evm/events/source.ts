import type { KnownTypes, WithIds } from "../../../core/known-types.ts";
import { readUrls } from "../../../core/settings.ts";
import { MINUTE, NEVER } from "../../../core/time.ts";
import type { SyncStatus } from "../../../runtime/source.ts";
import type { Verifier } from "../../../runtime/verify.ts";
import type { UserTable } from "../../../store/user-tables/table.ts";
import type { SummingSource } from "../../../sync/series/model.ts";
import type { StreamSource } from "../../../sync/stream/define.ts";
import { segmentLog } from "../../../sync/stream/segment-log.ts";
import { defineTableStream } from "../../../sync/tables/define.ts";
import { callTable } from "./call-table.ts";
import { planAudit } from "./checks/audit.ts";
import { byName } from "./checks/reconcile.ts";
import { withReconciliation } from "./checks/report.ts";
import { childTable } from "./children.ts";
import { type EventsConfig, type EvmEventsConfig, parseEventsConfig } from "./config.ts";
import { EventsDriver, hasEnded } from "./driver.ts";
import { type Filter, filterBounds, lastBlock, planFilters } from "./filters.ts";
import { MAX_BLOCKS_TO_START } from "./follower.ts";
import type { RawLog } from "./model.ts";
import { mergeLogs } from "./order.ts";
import { PARQUET_LOGS } from "./parquet.ts";
import { eventsProjection } from "./projection.ts";
import { SumsCoverage } from "./series/coverage.ts";
import { SumsStorage } from "./series/storage.ts";
import { type EventsState, INITIAL_STATE } from "./state.ts";
import type { RowsByTable } from "./table-types.ts";
import type { Contracts } from "./types.ts";
import { undecodedTable } from "./undecoded.ts";
import { eventsChecklists } from "./verify.ts";

export interface EvmEventsSource<All = Contracts, Tables = Record<string, UserTable>>
  extends StreamSource<RawLog, EventsState> {
  readonly verifier: Verifier;
  readonly eventsConfig: EventsConfig;
  readonly sums?: SummingSource["sums"];
  /** Never set. It carries the config's types. */
  readonly types?: { contracts: All; tables: Tables };
}

export const isEvmEvents = (source: object): source is EvmEventsSource => "eventsConfig" in source;

/** With this many keys to a block, a key is a safe integer for nine billion blocks. */
const KEYS_PER_BLOCK = 1_000_000;

function describeFarStart({ subscriptions }: EventsConfig, { chainHead, cursor, hash }: EventsState) {
  if (chainHead === null) return undefined;
  const head = hash === null ? chainHead : Math.max(chainHead, cursor);
  for (const { contract, filters } of subscriptions) {
    const start = filters[0]?.startBlock ?? 0;
    if (start <= head + MAX_BLOCKS_TO_START) continue;
    return `The startBlock of ${contract}, ${start}, is far past the node's head, ${head}: is it of another chain?`;
  }
  return undefined;
}

function eventsStatus(config: EventsConfig, filters: readonly Filter[], status: SyncStatus, state: EventsState) {
  const cursor = status.position?.cursor ?? null;
  const isDone = hasEnded(filters, state) && !status.underway;
  return {
    ...status,
    ...(isDone && { dueAt: NEVER }),
    fault: status.fault ?? describeFarStart(config, state),
    position: { cursor: cursor && Math.min(cursor, lastBlock(filters)), head: state.chainHead },
  };
}

/**
 * Indexes the events of contracts on any EVM chain into tables and series, up to the head and through reorgs.
 *
 * @example
 * evmEvents({
 *   id: "token",
 *   chainId: 1,
 *   rpcUrlsVar: "ETH_RPC_URLS",
 *   contracts: { Token: { abi: erc20Abi, address: TOKEN, startBlock: 20_000_000 } },
 *   tables: { transfer },
 *   on: {
 *     "Token:Transfer": ({ event, context }) => context.db.insert(transfer).values({ id: event.id, ...event.args }),
 *   },
 * });
 */
export function evmEvents<
  const All extends Contracts,
  Tables extends Record<string, UserTable> = Record<never, UserTable>,
  const Id extends string = string,
  const SeriesId extends string = never,
>(
  input: EvmEventsConfig<All, Tables> & { id: Id; series?: WithIds<SeriesId> },
): EvmEventsSource<All, Tables> & KnownTypes<Id, SeriesId, RowsByTable<All, Tables>> {
  const config = parseEventsConfig(input);
  const filters = planFilters(config.subscriptions);
  const checks = byName(config.checks);
  const coverage = config.series.length > 0 ? new SumsCoverage(config, filters) : undefined;
  const stream = defineTableStream<RawLog, EventsState>({
    id: config.id,
    formerId: config.formerId,
    identity: `evm:${config.chainId}`,
    maxLagSeconds: config.maxLag ?? MINUTE,
    private: config.private,
    endpointVariables: [config.rpcUrlsVar],
    checkVariables: (env) => void readUrls(config.rpcUrlsVar, env, "node"),
    unit: "block",
    filters: filters.map(({ id }) => id),
    bounds: (state) => filterBounds(filters, state),
    reorgs: true,
    log: segmentLog<RawLog>(
      {
        position: "block",
        keysPerPosition: KEYS_PER_BLOCK,
        hash: "blockHash",
        time: ({ timestamp }) => timestamp,
        merge: mergeLogs,
      },
      PARQUET_LOGS,
    ),
    projection: eventsProjection(config, { evmEvents }),
    tables: [callTable, childTable],
    initialState: INITIAL_STATE,
    syncStatus: (status, state) =>
      withReconciliation(eventsStatus(config, filters, status, state), state.reconciliation, checks, config.private),
    changedTimes: coverage && ((before, after) => coverage.changedTimes(before, after)),
    planAudit,
    open: (host) => new EventsDriver(config, filters, host, coverage),
  });
  const verifier: Verifier = { checklists: (env) => eventsChecklists(config, filters, stream.maxLagSeconds, env) };
  const toState = (stored: unknown) => stream.view((stored ?? null) as EventsState | null, 0).state;
  const sums: EvmEventsSource["sums"] = coverage && {
    interval: config.interval,
    series: config.series,
    open: (db, view) => new SumsStorage(db, view, coverage, toState),
  };
  return {
    ...stream,
    id: input.id,
    verifier,
    sums,
    eventsConfig: config,
    undecoded: (db) => db.select().from(undecodedTable(config.id)),
  };
}

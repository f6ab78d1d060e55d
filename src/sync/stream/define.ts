import { difference, uniq } from "es-toolkit";
import { ConfigError } from "../../core/errors.ts";
import { readUrls } from "../../core/settings.ts";
import { MINUTE } from "../../core/time.ts";
import type { Source } from "../../runtime/source.ts";
import { takeOverArchive } from "../../store/archive/ownership.ts";
import type { Row, Table } from "../../store/table.ts";
import { prunedTables } from "../append-only/progress.ts";
import { Archiver } from "./archiver.ts";
import { applyStreamCommand } from "./commands.ts";
import { EVERYTHING, type Wanted } from "./coverage.ts";
import type { FeedDefinition, StreamDefinition } from "./definition.ts";
import { archivedName, type EventLog } from "./event-log.ts";
import { logFeed } from "./feed.ts";
import { tablesVersion } from "./rebuild.ts";
import { emptyState, hasBegun, NO_PROJECTION, type StreamState } from "./state.ts";
import { streamStatus } from "./status.ts";
import { type OpenStream, StreamRunner } from "./step.ts";
import { TableLog } from "./table-log.ts";
import { undoLog } from "./undo-table.ts";
import { type StreamStateV1, upgradeStreamState } from "./upgrade.ts";

export interface StreamSource<Event, State extends StreamState = StreamState> extends Source<State> {
  readonly kind: "stream";
  /** Holds the events that have not been pruned. */
  readonly logTable: Table;
  /** The stored state under today's config, and the source's part of its log. Pruned events need the bucket. */
  view(stored: State | null, sourceNumber: number, bucket?: R2Bucket): { state: State; log: EventLog<Event> };
}

export const isStream = (source: Source): source is StreamSource<Row> => "view" in source;

function defaultFeed<Event>({ log: { hash } }: Pick<StreamDefinition<Event>, "log">): FeedDefinition<Event> {
  return {
    topics: ["events"],
    present: (event) => ({ topic: "events", data: event }),
    fingerprint: hash && ((event) => String(event[hash]).slice(-12)),
  };
}

/**
 * Makes a source of a driver, which reads pages of events, and a projection, which turns them into rows. The engine
 * adds the raw log, coverage, health, rollback, rebuilds, audits, commands and the feed.
 *
 * @example
 * const log = defineStream<Entry>({
 *   id: "log",
 *   identity: "log:main",
 *   endpointVariables: ["LOG_URL"],
 *   log: { table: entries, position: "seq" },
 *   open: (host) => ({ read: ({ after }) => fetchEntriesAfter(host, after) }),
 * });
 */
export function defineStream<Event, State extends StreamState = StreamState>(
  definition: StreamDefinition<Event, State>,
): StreamSource<Event, State> {
  const { id, identity, endpointVariables, projection, unit = "position" } = definition;
  const appendOnly = projection?.appendOnly ?? [];
  const filters = uniq(definition.filters ?? [EVERYTHING]);
  if (definition.filters && !definition.log.merge && !(definition.log.filter && definition.log.order)) {
    throw new ConfigError(`${id} has filters, so its log must name a filter field and an order field.`);
  }

  const clash = appendOnly.find(({ name }) => name === archivedName(id, definition.log));
  if (clash)
    throw new ConfigError(
      `${id} has a table ${clash.name}, which is the archive's name for its raw events. Rename one.`,
    );

  /** The stored state under today's config, and what that config wants. */
  function current(stored: State | null): { state: State; wanted: Wanted } {
    const state = { ...emptyState(1), ...definition.initialState, ...stored } as State;
    const bounds = definition.bounds?.(state);
    const start = bounds ? Math.min(...Object.values(bounds).map(([from]) => from)) : (definition.start ?? 1);
    // The start may have been corrected since the state was stored.
    return { state: hasBegun(state) ? state : { ...state, cursor: start - 1 }, wanted: { start, filters, bounds } };
  }

  function view(stored: State | null, sourceNumber: number, bucket?: R2Bucket) {
    const { state, wanted } = current(stored);
    const unwanted = difference(Object.keys(state.coverage), filters);
    const { pruned } = state.placement;
    const owner = {
      id,
      number: sourceNumber,
      bucket: bucket as R2Bucket,
      filters: definition.filters,
      unwanted,
      pruned,
    };
    const log = definition.log.open?.(owner) ?? new TableLog(definition.log, owner);
    return { state, wanted, log };
  }

  return {
    id,
    identity,
    endpointVariables,
    kind: "stream",
    logTable: definition.log.table,
    private: definition.private,
    maxLagSeconds: definition.maxLagSeconds ?? MINUTE,
    tables: [
      definition.log.table,
      ...(projection?.tables ?? []),
      ...(definition.tables ?? []),
      ...(definition.reorgs ? [undoLog] : []),
    ],
    derivedTables: projection?.tables,
    archived: [archivedName(id, definition.log), ...appendOnly.map(({ name }) => name)],
    formerId: definition.formerId,
    stateVersion: 2,
    upgradeState(old) {
      const state = upgradeStreamState(old as StreamStateV1, filters, () => ({ kind: unit, number: 0 }));
      return { ...state, ...definition.initialState, tablesVersion: NO_PROJECTION } as State;
    },
    feed: logFeed(definition.feed ?? defaultFeed(definition), id, ({ state, number, bucket }) =>
      view(state, number, bucket),
    ),
    view,

    checkVariables(env) {
      if (definition.checkVariables) definition.checkVariables(env);
      else for (const name of endpointVariables) readUrls(name, env, "http or https");
    },

    syncStatus(stored) {
      const { state, wanted } = current(stored);
      const status = { ...streamStatus(state, wanted, definition), prunedTables: prunedTables(appendOnly, state) };
      return definition.syncStatus?.(status, state) ?? status;
    },

    applyCommand(stored, command, { now }) {
      const { state: before, wanted } = current(stored);
      const state = { ...before, notice: null, postponed: [] };
      const standard = () => applyStreamCommand(definition, wanted, state, command, now);
      return definition.applyCommand?.(state, command, standard, now) ?? standard();
    },

    open(host) {
      const driver = definition.open(host);
      let stream: OpenStream<Event, State> | undefined;
      return {
        async step(step) {
          if (!stream) await takeOverArchive(host.bucket, definition);
          stream ??= {
            definition,
            driver,
            host,
            version: await tablesVersion(definition, filters, host),
            wasRebuilding: false,
            archiver: new Archiver(),
          };
          return new StreamRunner(stream, step, view(step.state, step.number, host.bucket)).run();
        },
      };
    },
  };
}

import { difference, uniq } from "es-toolkit";
import { ConfigError } from "../../core/errors.ts";
import { readUrls } from "../../core/settings.ts";
import { MINUTE } from "../../core/time.ts";
import type { Source } from "../../runtime/source.ts";
import { applyStreamCommand } from "./commands.ts";
import { EVERYTHING, type Wanted } from "./coverage.ts";
import type { FeedDefinition, StreamDefinition } from "./definition.ts";
import { EventLog } from "./event-log.ts";
import { logFeed } from "./feed.ts";
import { tablesVersion } from "./rebuild.ts";
import { streamStatus } from "./status.ts";
import { type OpenStream, StreamRunner } from "./step.ts";
import { emptyState, NO_PROJECTION, type StreamState } from "./stream-state.ts";
import { undoLog } from "./undo-table.ts";
import { type StreamStateV1, upgradeStreamState } from "./upgrade.ts";

export interface StreamSource<Event, State extends StreamState = StreamState> extends Source<State> {
  readonly kind: "stream";
  /** The stored state under today's config, and the source's part of its log. */
  view(stored: State | null, sourceNumber: number): { state: State; log: EventLog<Event> };
}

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
  const wanted: Wanted = { start: definition.start ?? 1, filters: uniq(definition.filters ?? [EVERYTHING]) };
  if (definition.filters && !(definition.log.filter && definition.log.order)) {
    throw new ConfigError(`${id} has filters, so its log must name a filter field and an order field.`);
  }

  function view(stored: State | null, sourceNumber: number) {
    const fresh = { ...emptyState(wanted.start), ...definition.initialState } as State;
    // Until something has been read or given up on, the cursor only stands for the start, which may have been corrected.
    const hasBegun = stored && (stored.lost.length > 0 || Object.values(stored.coverage).flat().length > 0);
    const state = { ...fresh, ...stored, ...(!hasBegun && { cursor: fresh.cursor }) };
    const unwanted = difference(Object.keys(state.coverage), wanted.filters);
    return { state, log: new EventLog(definition.log, sourceNumber, unwanted) };
  }

  return {
    id,
    identity,
    endpointVariables,
    kind: "stream",
    private: definition.private,
    maxLagSeconds: definition.maxLagSeconds ?? MINUTE,
    tables: [
      definition.log.table,
      ...(projection?.tables ?? []),
      ...(definition.tables ?? []),
      ...(definition.reorgs ? [undoLog] : []),
    ],
    derivedTables: projection?.tables,
    formerId: definition.formerId,
    stateVersion: 2,
    upgradeState(old) {
      const state = upgradeStreamState(old as StreamStateV1, wanted.filters, () => ({ kind: unit, number: 0 }));
      return { ...state, ...definition.initialState, tablesVersion: NO_PROJECTION } as State;
    },
    feed: logFeed(definition.feed ?? defaultFeed(definition), view),
    view,

    checkVariables(env) {
      if (definition.checkVariables) definition.checkVariables(env);
      else for (const name of endpointVariables) readUrls(name, env, "http or https");
    },

    syncStatus(stored) {
      const { state } = view(stored, 0);
      const status = streamStatus(state, wanted, unit);
      return definition.syncStatus?.(status, state) ?? status;
    },

    applyCommand(stored, command, { now }) {
      const state = { ...view(stored, 0).state, notice: null, postponed: [] };
      const standard = () => applyStreamCommand(definition, wanted, state, command, now);
      return definition.applyCommand?.(state, command, standard, now) ?? standard();
    },

    open(host) {
      const driver = definition.open(host);
      let stream: OpenStream<Event, State> | undefined;
      return {
        async step(step) {
          stream ??= {
            definition,
            driver,
            host,
            wanted,
            version: await tablesVersion(definition, wanted),
            wasRebuilding: false,
          };
          const { state, log } = view(step.state, step.number);
          return new StreamRunner(stream, step, state, log).run();
        },
      };
    },
  };
}

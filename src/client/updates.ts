// The events of /v1/stream, with their types and their bigints.
import type { FeedEvent } from "../runtime/source.ts";
import { SILENCE_MS } from "../server/websocket/protocol.ts";
import type { AnyConfig, SeriesId, SeriesOfSource, SourceRow, TablesOfSource } from "./config-types.ts";
import { refuseIfStale, TidemarkError } from "./error.ts";
import { snapshotWithBigints } from "./series.ts";
import type { Update } from "./subscribe.ts";
import type { Tables } from "./tables.ts";

/** What a commit did to a table: see docs/tables.md. */
export type TableChange<Row> = { block: number } & (
  | { type: "put"; row: Row }
  | { type: "delete"; key: Partial<Row> }
  | { type: "reorg"; from: number; rebuilding: boolean }
  | { type: "rebuild" }
  | { type: "summary"; rows: number }
);

interface SeriesTopics<Config extends AnyConfig, Id> {
  points: { ts: string; block: number; blockTime: string; values: Record<SeriesOfSource<Config, Id>, bigint | null> };
  changes: { ranges: { from: string; to: string; count: number }[]; series: SeriesOfSource<Config, Id>[] | null };
  series: { ts: string; values: Partial<Record<SeriesId<Config>, string | null>> };
}

/** Any text for a source whose types are not known, such as a preset's. */
export type Topic<Config extends AnyConfig, Id> = TablesOfSource<Config, Id> | keyof SeriesTopics<Config, Id>;

type TopicData<Config extends AnyConfig, Id, Name> = string extends Name
  ? unknown
  : Name extends keyof SeriesTopics<Config, Id>
    ? SeriesTopics<Config, Id>[Name]
    : string extends TablesOfSource<Config, Id>
      ? unknown
      : TableChange<SourceRow<Config, Name>>;

export type StreamEvent<Config extends AnyConfig, Id, Name> = Name extends unknown
  ? { cursor: string; topic: Name; data: TopicData<Config, Id, Name> }
  : never;

export type TypedUpdate<Event> =
  Exclude<Update, { type: "events" }> | { type: "events"; source: string; events: Event[] };

function withBigints(event: FeedEvent, tables: Tables): FeedEvent {
  const data = event.data as { row?: Record<string, unknown>; key?: Record<string, unknown>; values?: never };
  if (event.topic === "points" && data.values) return { ...event, data: snapshotWithBigints(data as never) };
  tables.withBigints(event.topic, data.row ?? data.key ?? {});
  return event;
}

export async function* typedUpdates(updates: AsyncIterable<Update>, tables: Tables, throwIfStale: boolean) {
  let disconnectedMs: number | undefined;
  for await (const update of updates) {
    // A server that cannot be reached sends no freshness, and the data grows old all the same.
    disconnectedMs = update.type === "disconnected" ? (disconnectedMs ?? Date.now()) : undefined;
    if (throwIfStale && disconnectedMs && Date.now() - disconnectedMs > SILENCE_MS) {
      throw new TidemarkError({ code: "stale", message: `The stream has been down for over ${SILENCE_MS / 1000} s.` });
    }
    if (update.type === "freshness" && throwIfStale) refuseIfStale(update.source, update.freshness);
    if (update.type !== "events") yield update;
    else yield { ...update, events: update.events.map((event) => withBigints(event, tables)) };
  }
}

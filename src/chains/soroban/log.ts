import { and, gt, lte } from "drizzle-orm";
import { insert, type Write } from "../../store/write.ts";
import type { StreamStep } from "../../sync/stream/definition.ts";
import type { LogDefinition } from "../../sync/stream/event-log.ts";
import { readStored } from "../../sync/stream/rebuild.ts";
import type { SorobanEvent } from "./event.ts";
import { KEYS_PER_LEDGER, KEYS_PER_SOURCE, sorobanEvents, sorobanSnapshots } from "./schema.ts";
import type { SorobanState } from "./state.ts";
import { plain, type Value } from "./value.ts";

/** An event as the stream engine stores and projects it, or a snapshot that stands in an event's place. */
export interface LogEntry extends SorobanEvent {
  key?: number;
  topic0?: string | null;
  topic1?: string | null;
  /** What the protocol made of the event when it was fetched. Not stored. */
  fact?: unknown;
  snapshot?: unknown;
}

export type SorobanStep = StreamStep<LogEntry, SorobanState>;

export const sorobanLog: LogDefinition<LogEntry> = {
  table: sorobanEvents,
  position: "ledger",
  keysPerPosition: KEYS_PER_LEDGER,
  keysPerSource: KEYS_PER_SOURCE,
  filter: "contract",
  order: "id",
  time: ({ closedAt }) => closedAt,
};

/** A ledger's last keys are for snapshots, so that they sort after its events. */
const KEYS_FOR_SNAPSHOTS = 10_000;

function topicText(topic: Value | undefined): string | null {
  const text = topic === undefined ? null : plain(topic);
  return typeof text === "object" ? null : String(text);
}

export function logEntry(event: SorobanEvent): LogEntry {
  return { ...event, topic0: topicText(event.topics[0]), topic1: topicText(event.topics[1]) };
}

export function snapshotEntry(snapshot: unknown, ledger: number): LogEntry {
  return { snapshot, ledger, id: "", closedAt: 0, txHash: "", contract: "", topics: [], value: null };
}

/** Keeps a snapshot that holds at the end of the cursor's ledger. */
export function saveSnapshot({ state, number }: SorobanStep, data: unknown): Write {
  const firstKey = number * KEYS_PER_SOURCE + (state.cursor + 1) * KEYS_PER_LEDGER - KEYS_FOR_SNAPSHOTS;
  return insert(sorobanSnapshots, [{ key: firstKey + (state.snapshots % (KEYS_FOR_SNAPSHOTS - 1)), data }]);
}

/** What a rebuild projects next: the events up to the next snapshot, or else that snapshot. */
export async function readEventsOrSnapshot(step: SorobanStep, afterKey: number, throughKey: number) {
  const base = step.number * KEYS_PER_SOURCE;
  const { key } = sorobanSnapshots;
  const following = and(gt(key, base + afterKey), lte(key, base + throughKey));
  const [next] = await step.db.select().from(sorobanSnapshots).where(following).orderBy(key).limit(1);
  const events = await readStored(step, afterKey, next ? next.key - base : throughKey);
  if (events.length > 0 || !next) return events;
  return [{ ...snapshotEntry(next.data, Math.floor((next.key - base) / KEYS_PER_LEDGER)), key: next.key }];
}

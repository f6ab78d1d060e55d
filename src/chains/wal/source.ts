import { isoMicros } from "../../core/time.ts";
import { defineStream, type StreamSource } from "../../sync/stream/define.ts";
import { WalDriver, type WalOptions } from "./driver.ts";
import { engineEvents, type StoredEvent } from "./schema.ts";
import { INITIAL_STATE, upgradeState, type WalState } from "./state.ts";
import { readWalVariables } from "./variables.ts";
import type { WalRecord } from "./verify.ts";

export function presentEvent({ seq, ts, type, text }: Pick<StoredEvent, "seq" | "ts" | "type" | "text">) {
  return { seq, ts: isoMicros(ts), tsMicros: ts, type, payload: JSON.parse(text).payload as unknown };
}

/** Mirrors an engine's signed write-ahead log. Which log is a setting, so the state, not the identity, names it. */
export function wal(id: string, options: WalOptions): StreamSource<WalRecord, WalState> {
  const { projection, maxLagSeconds } = options;
  const source = defineStream<WalRecord, WalState>({
    id,
    identity: "wal:v1",
    maxLagSeconds,
    endpointVariables: ["WAL_URL"],
    checkVariables: (env) => void readWalVariables(env),
    private: true,
    unit: "record",
    log: {
      table: engineEvents,
      position: "seq",
      chained: true,
      hash: "hash",
      batchEnd: "sig",
      text: "text",
      time: ({ ts }) => Math.floor(ts / 1e6),
    },
    projection,
    feed: {
      topics: projection.topics,
      present: (event) => ({ topic: projection.topicOf(event.type), data: presentEvent(event) }),
      fingerprint: ({ hash }) => hash.slice(0, 12),
    },
    initialState: INITIAL_STATE,
    open: (host) => new WalDriver(id, host, options),
  });
  return { ...source, upgradeState };
}

import type { Source } from "../../runtime/source.ts";
import { tendedStatus } from "../../sync/stream/chores.ts";
import { walFeed } from "./feed.ts";
import { WalIndexer, type WalOptions } from "./indexer.ts";
import { engineEvents } from "./schema.ts";
import { applyCommand, type WalState } from "./state.ts";
import { readWalVariables } from "./variables.ts";

/** Mirrors an engine's signed write-ahead log. Which log is a setting, so the state, not the identity, names it. */
export function wal(id: string, options: WalOptions): Source<WalState> {
  return {
    id,
    kind: "stream",
    identity: "wal:v1",
    maxLagSeconds: options.maxLagSeconds,
    endpointVariables: ["WAL_URL"],
    private: true,
    tables: [engineEvents, ...options.projection.tables],
    derivedTables: options.projection.tables,
    feed: walFeed(options.projection),
    checkVariables: (env) => void readWalVariables(env),
    syncStatus: tendedStatus,
    applyCommand,
    open: (host) => new WalIndexer(host, options),
  };
}

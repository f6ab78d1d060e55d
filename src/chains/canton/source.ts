import type { Source } from "../../runtime/source.ts";
import { tendedStatus } from "../../sync/stream/chores.ts";
import { cantonFeed } from "./feed.ts";
import { CantonIndexer, type CantonOptions } from "./indexer.ts";
import { ledgerEvents, ledgerSnapshot } from "./schema.ts";
import { applyCommand, type CantonState } from "./state.ts";
import { readCantonVariables } from "./variables.ts";

/** Mirrors one party's contracts from a participant's JSON Ledger API. */
export function canton(id: string, options: CantonOptions): Source<CantonState> {
  return {
    id,
    kind: "stream",
    identity: "canton:json-v2",
    maxLagSeconds: options.maxLagSeconds,
    endpointVariables: ["CANTON_URL"],
    private: true,
    tables: [ledgerEvents, ledgerSnapshot, ...options.tables],
    derivedTables: options.tables,
    feed: cantonFeed(options.tables),
    checkVariables: (env) => void readCantonVariables(env),
    syncStatus: tendedStatus,
    applyCommand,
    open: (host) => new CantonIndexer(host, options),
  };
}

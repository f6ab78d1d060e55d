// "tidemark/exchange": the preset for a config, the tables for a Worker that reads them, and the writer for an engine.

export { answerPull, type WalStore } from "../../chains/wal/answer-pull.ts";
export { EMPTY_LOG, type Tip, type WalBatch } from "../../chains/wal/format.ts";
export { engineEvents } from "../../chains/wal/schema.ts";
export { createWalSigner, generateWalKey, type WalEntry, type WalSigner } from "../../chains/wal/writer.ts";
export type { EngineEntry } from "./engine/records.ts";
export { engineFills, engineOrders, enginePositions, engineTriggers } from "./engine/schema.ts";
export type { TableMapping, TablesConfig } from "./ledger/mapping.ts";
export {
  batchManifests,
  depositReceipts,
  userBatches,
  vaults,
  withdrawalCounters,
  withdrawalRequests,
} from "./ledger/schema.ts";
export { type ExchangeOptions, exchange } from "./preset.ts";
export { assertSchemaVersion, SCHEMA_VERSION, SchemaVersionError } from "./schema-check.ts";

// What a source of your own is made from: see docs/architecture.md.
export { ConfigError, HaltError, RefusedError } from "./core/errors.ts";
export { httpUrl, parseVariables } from "./core/settings.ts";
export { nowSeconds } from "./core/time.ts";
export { send } from "./net/http.ts";
export type { Feed, Host, Indexer, Source, Step, StepResult, SyncStatus } from "./runtime/source.ts";
export { insert, remove, update, upsert, type Write } from "./store/write.ts";
export { type Follower, follow } from "./sync/stream/follow.ts";
export { emptyStream, type Reach, type StreamState, streamStatus } from "./sync/stream/state.ts";

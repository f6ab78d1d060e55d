// What a source of your own is made from: see docs/architecture.md.
export { ConfigError, HaltError, RefusedError } from "./engine/errors.ts";
export { send } from "./engine/http.ts";
export { httpUrl, parseVariables } from "./engine/settings.ts";
export type { Feed, Host, Indexer, Source, Standing, Step, StepResult } from "./engine/source.ts";
export { type Follower, follow } from "./engine/stream/follow.ts";
export { emptyStream, type Reach, type StreamState, streamStanding } from "./engine/stream/state.ts";
export { nowSeconds } from "./engine/time.ts";
export { replaceRows } from "./store/bulk.ts";

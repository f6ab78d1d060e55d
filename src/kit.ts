// "tidemark/kit": what a source, a table or a route of your own is made from. See docs/own-source.md.
export { ConfigError, HaltError } from "./core/errors.ts";
export { httpUrl, parseVariables, readUrls } from "./core/settings.ts";
export { nowSeconds } from "./core/time.ts";
export { AdaptiveLimit } from "./net/adaptive-limit.ts";
export { Fault } from "./net/fault.ts";
export { EndpointPool } from "./net/pool.ts";
export { parseReply } from "./net/upstream.ts";
export type { Host } from "./runtime/source.ts";
export { inList } from "./store/database.ts";
export type { RowCache } from "./store/row-cache.ts";
export { defineStream } from "./sync/stream/define.ts";
export type { Driver, Page, Projection, ReadRequest, StreamDefinition } from "./sync/stream/definition.ts";
export { EventError, HistoryGoneError } from "./sync/stream/errors.ts";
export { defineList } from "./sync/stream/list.ts";

// "tidemark/client". It imports no package, and runs wherever there is `fetch`.

export type { Freshness } from "../core/freshness.ts";
export { type Client, createClient } from "./client.ts";
export type { SeriesId, SourceId, TableName, TableRow } from "./config-types.ts";
export { TidemarkError } from "./error.ts";
export type { ClientOptions } from "./http.ts";
export type { Point, QueryRow, SeriesOptions, Snapshot } from "./series.ts";
export { type SubscribeOptions, subscribe, type Update } from "./subscribe.ts";
export type { TableOptions } from "./tables.ts";
export type { TableChange } from "./updates.ts";

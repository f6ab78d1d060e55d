import type { Env } from "../../runtime/runtime.ts";
import type { Feed, Source } from "../../runtime/source.ts";
import { gridFeed } from "../../sync/grid/feed.ts";
import { isGrid } from "../../sync/grid/series.ts";
import type { StreamHubBase } from "./hub.ts";

/** Each has a hub of its own: private data never enters the open one, and a crowd there cannot fill the other. */
export const AUDIENCES = ["anonymous", "trusted"] as const;

export type Audience = (typeof AUDIENCES)[number];

/** How the Worker tells a hub which of them it is. The Worker builds that request itself, so no client can. */
export const AUDIENCE_HEADER = "Tidemark-Audience";
export const CLIENT_HEADER = "Tidemark-Client";

export const mayRead = (audience: Audience, source: Source): boolean => audience === "trusted" || !source.private;

export const feedOf = (source: Source): Feed | undefined =>
  source.feed ?? (isGrid(source) ? gridFeed(source) : undefined);

export const hubOf = (env: Env, audience: Audience): DurableObjectStub<StreamHubBase> =>
  (env.STREAM as DurableObjectNamespace<StreamHubBase>).getByName(audience);

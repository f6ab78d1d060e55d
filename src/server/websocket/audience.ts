import type { Feed, Source } from "../../runtime/source.ts";
import { gridFeed } from "../../sync/grid/feed.ts";
import { isGrid } from "../../sync/grid/series.ts";

/** How the Worker tells a hub which of them it is. The Worker builds that request itself, so no client can. */
export const AUDIENCE_HEADER = "Tidemark-Audience";
export const CLIENT_HEADER = "Tidemark-Client";

export const feedOf = (source: Source): Feed | undefined =>
  source.feed ?? (isGrid(source) ? gridFeed(source) : undefined);

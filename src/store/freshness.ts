// The view by which a service that reads the database directly sees staleness, with no help from the Worker.
import { type SQL, sql } from "drizzle-orm";
import { progress } from "./schema.ts";
import type { Store } from "./store.ts";
import { RESERVED_PREFIX, tableNamed } from "./table.ts";
import type { Write } from "./write.ts";

export const FRESHNESS_VIEW = "freshness";

/** What `freshnessAt` computes, from the mark in each row of `progress`. A source that the config lacks is stale. */
function selectFreshness(ids: readonly string[], now: SQL): SQL {
  const configured = sql.join(
    ids.map((id) => sql`(${id})`),
    sql`, `,
  );
  const since = (time: unknown) => sql`CASE WHEN ${time} > ${now} THEN 0 ELSE ${now} - ${time} END`;
  return sql`SELECT s.source, ${progress.through}, ${progress.cursor},
      ${since(progress.dueAt)} AS lag_seconds, ${since(progress.through)} AS age_seconds,
      (${now} > coalesce(${progress.staleAt}, 0) OR s.source NOT IN ${[...ids]}) AS stale,
      coalesce(${progress.rebuilding}, false) AS rebuilding, ${progress.problem}
    FROM (SELECT column1 AS source FROM (VALUES ${configured}) AS c UNION SELECT source FROM ${progress}) AS s
    LEFT JOIN ${progress} ON ${progress.source} = s.source`.inlineParams();
}

/** @param isNameFree False if `freshness` is a user's table. The view is there as `tidemark_freshness` either way. */
export function freshnessViews({ dialect }: Store, ids: readonly string[], isNameFree: boolean): Write[] {
  if (ids.length === 0) return [];
  const own = tableNamed(RESERVED_PREFIX + FRESHNESS_VIEW);
  const view: Write = { type: "define-view", table: own, query: selectFreshness(ids, dialect.now) };
  const query = sql`SELECT * FROM ${own}`;
  return isNameFree ? [view, { type: "define-view", table: tableNamed(FRESHNESS_VIEW), query, keep: true }] : [view];
}

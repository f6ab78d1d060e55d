import type { BatchItem } from "drizzle-orm/batch";
import { freshnessAt } from "../../../core/freshness.ts";
import type { Source } from "../../../runtime/source.ts";
import type { SourceView } from "../../../runtime/source-view.ts";
import type { ApiContext } from "../../../server/context.ts";
import { refuseIfPartial } from "../../../server/reads.ts";
import type { Database } from "../../../store/database.ts";
import { Catalogue } from "./catalogue.ts";

export interface WithCatalogue<Rows> {
  view: SourceView;
  catalogue: Catalogue;
  rows: Rows;
}

/** Runs the query on one snapshot with the catalogue and the source's progress. */
export async function readWithCatalogue<Query extends BatchItem<"sqlite">>(
  c: ApiContext,
  source: Source,
  query: (db: Database) => Query,
): Promise<WithCatalogue<Query["_"]["result"]>> {
  const { view, result } = await c.var.reads.snapshot(source, (db) => db.batch([query(db), ...Catalogue.queries(db)]));
  refuseIfPartial(view);
  const [rows, markets, watch] = result;
  return { view, catalogue: new Catalogue(markets, watch), rows };
}

/** Where an answer's freshness is that of the events, prices that have gone stale must not show as values. */
export const hasCurrentPrices = ({ view, catalogue }: { view: SourceView; catalogue: Catalogue }): boolean =>
  view.moment.now - (catalogue.watch?.polledAt ?? 0) <= view.maxLagSeconds;

/** Ends a sentence that says something does not exist, which a source that is behind cannot know. */
export function soFar(view: SourceView): string {
  const { stale, complete } = freshnessAt(view.mark(), view.moment.now);
  return stale || !complete ? " in the ledgers read so far" : "";
}

import { eq } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import { z } from "zod";
import type { SorobanSource } from "../../../chains/soroban/source.ts";
import { currentState, type SorobanState, underway } from "../../../chains/soroban/state.ts";
import { ConfigError } from "../../../core/errors.ts";
import type { Freshness } from "../../../core/freshness.ts";
import { nowSeconds } from "../../../core/time.ts";
import { openProgress, SourceView } from "../../../runtime/source-view.ts";
import type { ApiContext } from "../../../server/context.ts";
import { ApiError } from "../../../server/errors.ts";
import { progress } from "../../../store/schema.ts";
import { Catalogue } from "./catalogue.ts";

export const accountParameter = z
  .string()
  .regex(/^\d{1,15}$/, "expected an account's number")
  .transform(Number);

export const addressParameter = z
  .string()
  .trim()
  .toUpperCase()
  .regex(/^[GC][A-Z2-7]{55}$/, "expected an address: 56 characters that begin with G or C");

export const marketParameter = z
  .string()
  .trim()
  .toUpperCase()
  .regex(/^\d{1,10}:C[A-Z2-7]{55}$/, "expected a market's id: its hub, a colon and its token's contract id");

export interface Served<Rows> {
  view: SourceView<SorobanState>;
  state: SorobanState;
  catalogue: Catalogue;
  rows: Rows;
}

/**
 * Runs the query in one transaction with the progress row, so that its rows are of the very ledger that the freshness
 * speaks of, and can never be those of a rebuild that began in between.
 */
export async function serve<Query extends BatchItem<"sqlite">>(
  c: ApiContext,
  source: SorobanSource,
  query?: Query,
): Promise<Served<Query["_"]["result"]>> {
  const { runtime } = c.var;
  const [[stored], markets, watch, rows] = await runtime.withSchema((db) => {
    const own = db.select().from(progress).where(eq(progress.source, source.id));
    return db.batch([own, ...Catalogue.queries(db), ...(query ? [query] : [])]);
  });
  const conflict = stored && openProgress(source, stored).conflict;
  if (conflict) throw new ConfigError(conflict);
  const view = new SourceView(source, stored, runtime.env, runtime.settings, nowSeconds());
  const state = currentState(view.state, source);
  const partial = underway(state);
  if (partial) throw new ApiError(503, "rebuilding", `${partial} Nothing is served until the tables are whole again.`);
  return { view, state, catalogue: new Catalogue(markets, watch), rows };
}

/** Where an answer's freshness is that of the events, prices that have gone stale must not show as values. */
export const hasCurrentPrices = ({ view, catalogue }: { view: SourceView; catalogue: Catalogue }): boolean =>
  view.moment.now - (catalogue.watch?.polledAt ?? 0) <= view.maxLagSeconds;

/** Ends a sentence that says something does not exist, which a source that is behind cannot know. */
export const soFar = ({ stale, complete }: Freshness): string =>
  stale || !complete ? " in the ledgers read so far" : "";

import { and, eq, gt, lte } from "drizzle-orm";
import { positionOf } from "../../chains/soroban/feed.ts";
import { currentState, type SorobanState, type Wanted } from "../../chains/soroban/state.ts";
import type { Feed } from "../../runtime/source.ts";
import { progress } from "../../store/schema.ts";
import { describeActivity, describeLiquidation } from "./routes/activity.ts";
import { Catalogue } from "./routes/catalogue.ts";
import { describeHistory } from "./routes/markets.ts";
import { activity, history, keyAfter, liquidations } from "./schema.ts";

export function lendingFeed(wanted: Wanted): Feed<SorobanState> {
  const endOf = (state: SorobanState | null) => keyAfter(currentState(state, wanted).cursor);
  return {
    topics: ["activity", "liquidations", "markets"],
    end: async ({ state }) => String(endOf(state)),
    async after({ db, state, number }, cursor, limit) {
      const after = positionOf(cursor, endOf(state));
      if (after === null) return null;
      const following = ({ key }: typeof activity | typeof history | typeof liquidations) =>
        and(gt(key, after), lte(key, endOf(state)));
      const [[now], acts, seizures, states, ...named] = await db.batch([
        db.select({ state: progress.state }).from(progress).where(eq(progress.number, number)),
        db.select().from(activity).where(following(activity)).orderBy(activity.key).limit(limit),
        db.select().from(liquidations).where(following(liquidations)).orderBy(liquidations.key).limit(limit),
        db.select().from(history).where(following(history)).orderBy(history.key).limit(limit),
        ...Catalogue.queries(db),
      ]);
      // A rebuild empties one table after another, and a reader would step over what the first has lost.
      if ((now?.state as SorobanState | null)?.rebuilding) return [];

      const catalogue = new Catalogue(...named);
      const marketOf = (row: (typeof states)[number]) => ({
        ...catalogue.label(row.market),
        ...describeHistory(row, catalogue),
      });
      return [
        ...acts.map((row) => ({ key: row.key, topic: "activity", data: describeActivity(row, catalogue) })),
        ...seizures.map((row) => ({ key: row.key, topic: "liquidations", data: describeLiquidation(row, catalogue) })),
        ...states.map((row) => ({ key: row.key, topic: "markets", data: marketOf(row) })),
      ]
        .sort((a, b) => a.key - b.key)
        .slice(0, limit)
        .map(({ key, ...event }) => ({ cursor: String(key), ...event }));
    },
  };
}

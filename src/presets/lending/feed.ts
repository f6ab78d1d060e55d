import { and, gt, lte } from "drizzle-orm";
import type { SorobanSource } from "../../chains/soroban/source.ts";
import type { SorobanState } from "../../chains/soroban/state.ts";
import type { Feed } from "../../runtime/source.ts";
import { describeActivity, describeLiquidation } from "./routes/activity.ts";
import { Catalogue } from "./routes/catalogue.ts";
import { describeHistory } from "./routes/markets.ts";
import { activity, history, keyAfter, liquidations } from "./schema.ts";

/** Sends the projected rows, in the order of the keys that their three tables share. A cursor is such a key. */
export function lendingFeed(source: SorobanSource): Feed<SorobanState> {
  const lastKey = (stored: SorobanState | null) => keyAfter(source.view(stored, 0).state.cursor);
  return {
    topics: ["activity", "liquidations", "markets"],
    end: async ({ state }) => String(lastKey(state)),
    async after({ db, state }, cursor, limit) {
      const after = Number(cursor);
      if (!/^\d{1,16}$/.test(cursor) || after > lastKey(state)) return null;
      // In half-made tables a reader would step over the rows that are still to come.
      if (state?.tables === "partial") return [];
      const following = ({ key }: typeof activity | typeof history | typeof liquidations) =>
        and(gt(key, after), lte(key, lastKey(state)));
      const [acts, seizures, states, ...named] = await db.batch([
        db.select().from(activity).where(following(activity)).orderBy(activity.key).limit(limit),
        db.select().from(liquidations).where(following(liquidations)).orderBy(liquidations.key).limit(limit),
        db.select().from(history).where(following(history)).orderBy(history.key).limit(limit),
        ...Catalogue.queries(db),
      ]);

      const catalogue = new Catalogue(...named);
      const describeState = (row: (typeof states)[number]) => ({
        ...catalogue.label(row.market),
        ...describeHistory(row, catalogue),
      });
      return [
        ...acts.map((row) => ({ key: row.key, topic: "activity", data: describeActivity(row, catalogue) })),
        ...seizures.map((row) => ({ key: row.key, topic: "liquidations", data: describeLiquidation(row, catalogue) })),
        ...states.map((row) => ({ key: row.key, topic: "markets", data: describeState(row) })),
      ]
        .sort((a, b) => a.key - b.key)
        .slice(0, limit)
        .map(({ key, ...event }) => ({ cursor: String(key), ...event }));
    },
  };
}

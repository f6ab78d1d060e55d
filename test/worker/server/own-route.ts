import { count, eq } from "drizzle-orm";
import { type Api, paginate, readSeries } from "../../../src/index.ts";
import { enginePositions as positions } from "../../../src/presets/exchange/index.ts";

export function routes(app: Api) {
  app.get("/v1/open-interest", async (c) => {
    const markets = await c.var.db
      .select({ market: positions.market, positions: count() })
      .from(positions)
      .where(eq(positions.status, "open"))
      .groupBy(positions.market);
    return c.json({ markets });
  });

  app.get("/v1/markets/:market/traders", async (c) => {
    const query = c.var.db.select({ number: positions.number, account: positions.account }).from(positions);
    const where = eq(positions.market, c.req.param("market"));
    return c.json(await paginate(c, query, { key: positions.number, where }));
  });

  app.get("/v1/daily-supply", async (c) => {
    const options = { from: c.req.query("from"), cursor: c.req.query("cursor"), interval: "1d" };
    const { points, next } = await readSeries(c, "supply", options);
    return c.json({ days: points.map(({ ts, value }) => ({ day: ts.slice(0, 10), supply: value })), next });
  });
}

import { expect, test } from "vitest";
import { runInPostgres } from "../worker/support/database.ts";
import { expectWhole, indexer } from "../worker/support/evm.ts";

test("a grid's readings are in `observations`, exact and as the API has them", async () => {
  const { worker, chain } = await indexer({ hours: 5 });
  await worker.cycle({ steps: ["index"] });
  await expectWhole(worker, chain, 5);
  const { points } = await worker.json("/v1/series/supply");
  const { rows } = await runInPostgres(
    "SELECT raw, pg_typeof(raw), value FROM observations WHERE series_id = 'supply' AND status = 'ok' ORDER BY ts",
  );
  expect(rows).toHaveLength(5);
  expect(rows).toEqual(points.map(({ raw, value }) => ({ raw, pg_typeof: "numeric", value: Number(value) })));
});

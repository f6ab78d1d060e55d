// @module-tag slow
// A local Worker's bucket and objects are in its state folder, and Postgres outlives that.
import { sumBy } from "es-toolkit";
import { expect, test, vi } from "vitest";
import { eventChain } from "../worker/events/support.ts";
import { query } from "../worker/support/database.ts";
import { advance } from "../worker/support/deployment.ts";
import { HOUR, indexer, NO_AUDIT } from "../worker/support/evm.ts";
import { accountWith, servedBalances, sync, tokenConfig } from "./support.ts";

const archivedLogs = async (worker) =>
  sumBy((await worker.json("/archive/manifest.json")).tables.events_logs?.files ?? [], ({ rows }) => rows);

test.each([
  ["have been archived", (worker) => worker.cycleUntilHealthy()],
  ["wait for the archive", sync],
])("events carry on from Postgres alone, and lost logs that %s are read again", async (_, index) => {
  vi.spyOn(console, "error").mockReturnValue();
  const chain = await eventChain({ history: { blocks: 600, transfers: 900, holders: 8 } });
  const worker = await chain.deploy(tokenConfig(), NO_AUDIT);
  await index(worker);
  await worker.loseAllButPostgres();
  expect(await servedBalances(worker)).toEqual(await chain.balances());

  await chain.mine({ transfers: 3 });
  await worker.cycleUntilHealthy();
  expect(await servedBalances(worker)).toEqual(await chain.balances());
  expect(await archivedLogs(worker)).toBeGreaterThan(600);

  await worker.loseAllButPostgres();
  const wider = accountWith((t) => ({ seen: t.boolean() }));
  await worker.redeploy(tokenConfig(wider, { seen: true }));
  await worker.cycleUntilHealthy();
  expect(await servedBalances(worker)).toEqual(await chain.balances());
  expect(await query("SELECT DISTINCT seen FROM account")).toEqual([{ seen: 1 }]);
});

test("series carry on from Postgres alone, and their files are written again", async () => {
  const { worker, node } = await indexer({ hours: 1_500, variables: NO_AUDIT });
  await worker.cycleUntilHealthy();
  const read = () =>
    Promise.all(
      ["/v1/series/supply?limit=5000", "/v1/series/supply?interval=1d"].map(
        async (path) => (await worker.json(path)).points,
      ),
    );
  const before = await read();
  await worker.loseAllButPostgres();
  await node.resetStats();
  expect(await read()).toEqual(before);
  await advance(HOUR);
  await worker.cycleUntilHealthy();
  expect((await node.stats()).calls).toBeLessThan(15);
  expect((await worker.fetch("/data/series.supply.json")).status).toBe(200);
  expect((await worker.json("/archive/manifest.json")).tables.observations.files).not.toEqual([]);
  expect(await query("SELECT count(*) AS n FROM observations WHERE series_id = 'supply'")).toEqual([{ n: 1_501 }]);
});

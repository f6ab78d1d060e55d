import { env } from "cloudflare:workers";
import { expect, test } from "vitest";
import { BOTH_ORDERS, fill } from "../exchange/entries.ts";
import { advance } from "../support/deployment.ts";
import { asleep, deployExchange, listAll, READER, sync } from "../support/exchange.ts";
import { archivedFiles } from "../support/logs.ts";
import { deployLending, everyItem, lendingConfig } from "../support/stellar.ts";
import { archive, archived, listing } from "./support.ts";

test("lending's history is archived, and its lists say when they reach past retain", async () => {
  const { worker } = await deployLending();
  await archive(worker);
  for (const table of ["lending_history", "lending_activity", "lending_liquidations"]) {
    const keys = (await archived(worker, table)).map(({ key }) => ({ key: Number(key) }));
    expect(keys, table).toEqual(await worker.query(`SELECT key FROM ${table} ORDER BY key`));
  }
  const before = await everyItem(worker, "/v1/lending/activity");
  await worker.redeploy(lendingConfig({ retain: { lending_activity: "1m" } }));
  await archive(worker);
  const after = await everyItem(worker, "/v1/lending/activity");
  expect(after.length).toBeLessThan(before.length);
  expect(after).toEqual(before.slice(0, after.length));
  expect(await archived(worker, "lending_activity")).toHaveLength(before.length);
  expect(await worker.json("/v1/lending/activity?limit=1000")).toMatchObject({
    archived: [{ table: "lending_activity" }],
    freshness: { complete: false },
  });
  for (const path of ["activity?limit=1", "liquidations"]) {
    expect((await worker.json(`/v1/lending/${path}`)).archived, path).toBeUndefined();
  }
});

test("lending's file of days is not called complete once retain has taken history out of the store", async () => {
  const { worker } = await deployLending();
  const publish = async () => {
    await worker.cycle({ steps: ["files"] });
    return worker.json("/data/lending.days.json");
  };
  await archive(worker);
  expect((await publish()).freshness.complete).toBe(true);
  await worker.redeploy(lendingConfig({ retain: { lending_history: "1m" } }));
  await archive(worker);
  // Without a manifest, the files are built again from the rows that are left.
  await env.FILES.delete("manifest.json");
  expect((await publish()).freshness.complete).toBe(false);
  expect((await worker.json("/data/lending.markets.json")).freshness.complete).toBe(true);
});

test("the archive is not called complete between the removal of a damaged file and its replacement", async () => {
  const { worker } = await deployLending();
  await archive(worker);
  expect((await listing(worker)).freshness.complete).toBe(true);

  await env.FILES.delete((await archivedFiles(worker, "stellar"))[0].key);
  worker.r2.before = (method, key) => {
    if (method === "put" && key.endsWith(".parquet")) throw new Error("R2 is down");
  };
  await worker.cycle({ steps: ["index"] });
  expect((await listing(worker)).freshness).toMatchObject({ complete: false, rebuilding: true });

  worker.r2.before = null;
  await archive(worker);
  expect((await listing(worker)).freshness.complete).toBe(true);
});

test("the exchange's fills are archived in private, and a whole audit passes after they are pruned", async () => {
  const { node, worker } = await deployExchange({ config: asleep({ engine: { retain: { engine_fills: "1m" } } }) });
  await node.act("trade", { records: 200 });
  await archive(worker);
  const old = await listAll(worker, "fills");
  await advance(600);
  await node.act("trade", { records: 100 });
  await archive(worker);
  const all = [...old, ...(await listAll(worker, "fills"))].map(({ fillId, price }) => [fillId, price]);
  expect(all).toHaveLength((await node.act("books")).fills.length);
  expect((await archived(worker, "engine_fills", READER)).map(({ fill_id, price }) => [fill_id, price])).toEqual(all);
  expect((await listing(worker)).tables).toEqual({});

  await worker.command({ name: "audit" }, "engine");
  const { audit } = (await worker.json("/v1/status")).sources.find(({ id }) => id === "engine");
  expect(audit.mismatches).toEqual([]);
  expect(audit.checked).toBeGreaterThan(300);
});

test("a fill's id cannot be used again after retain has removed the fill, nor after a rebuild", async () => {
  const { node, worker } = await deployExchange({ config: asleep({ engine: { retain: { engine_fills: "1m" } } }) });
  await node.act("append", { entries: [...BOTH_ORDERS, fill({ size: "0.5" })] });
  await advance(600);
  await node.act("append", { entries: [fill({ fill_id: "g", size: "0.5" })] });
  await archive(worker);
  const expectOnlySecond = async () =>
    expect((await listAll(worker, "fills")).map(({ fillId }) => fillId)).toEqual(["g", "g"]);
  await expectOnlySecond();

  await node.act("append", { entries: [fill({ size: "0.5" })] });
  for (const work of [() => sync(worker, "engine"), () => worker.command({ name: "rebuild" }, "engine")]) {
    await work();
    const reason = expect.stringContaining("fill id was used before");
    expect(await worker.health("engine")).toMatchObject({ status: 503, cursor: 4, reason });
  }
  await worker.cycle({ steps: ["index"] });
  expect((await archived(worker, "engine_fills", READER)).map(({ fill_id }) => fill_id)).toEqual(["f", "f", "g", "g"]);
});

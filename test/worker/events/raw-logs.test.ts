import { env } from "cloudflare:workers";
import { parquetMetadata, parquetReadObjects } from "hyparquet";
import { describe, expect, test } from "vitest";
import { defineConfig } from "../../../src/index.ts";
import { advance, until } from "../support/deployment.ts";
import { archivedFiles } from "../support/logs.ts";
import { expectSeen, isTransfer, NO_AUDIT, recorder, sync, Token } from "./logs-support.ts";
import { erc20Abi, eventChain, holder, START } from "./support.ts";

const keys = async () => (await env.FILES.list({ prefix: "archive/" })).objects.map(({ key }) => key);

async function synced(source = recorder(), nodes = [{}]) {
  const chain = await eventChain({
    history: [{ blocks: 200, transfers: 500 }, { blocks: 100, transfers: 10 }, { blocks: 100 }],
    nodes,
  });
  const worker = await chain.deploy(source, NO_AUDIT);
  await sync(worker);
  await sync(worker);
  return { chain, worker };
}

describe("final raw logs", () => {
  test("are in R2 as Parquet, and none is left in the database", async () => {
    const { chain, worker } = await synced(recorder(), [{ logIndexes: "huge" }]);
    expect(await worker.query("SELECT 1 FROM tidemark_log_segments")).toEqual([]);
    const archived = await archivedFiles(worker);
    const files = await Promise.all(archived.map(async ({ key }) => (await env.FILES.get(key)).arrayBuffer()));
    for (const { key } of archived) expect(key).toMatch(/^archive\/events\/events_logs\/date=[\d-]+\/[\w-]+\.parquet$/);

    const types = Object.fromEntries(
      parquetMetadata(files[0]).schema.map(({ name, type, converted_type }) => [name, converted_type ?? type]),
    );
    expect(types).toMatchObject({
      block_number: "INT64",
      log_index: "INT64",
      block_timestamp: "TIMESTAMP_MILLIS",
      address: "UTF8",
    });
    const rows = (await Promise.all(files.map((file) => parquetReadObjects({ file })))).flat();
    expect(rows).toMatchObject(
      (await chain.logs()).filter(isTransfer).map((log) => ({
        block_number: BigInt(log.block),
        block_timestamp: new Date(log.timestamp * 1000),
        log_index: BigInt(log.logIndex + 0xfffffffc),
        transaction_hash: log.transactionHash,
        address: log.address,
        topic2: log.topics[2],
        topic3: null,
        data: log.data,
      })),
    );
  });

  test("are all that a rebuild reads, and one that is damaged is fetched again", async () => {
    const { chain, worker } = await synced();
    await chain.resetCalls();
    await worker.command({ name: "rebuild" });
    expect([await chain.calls("eth_getLogs"), await expectSeen(chain)]).toEqual([0, 510]);

    await env.FILES.put((await archivedFiles(worker))[0].key, "not Parquet");
    await worker.command({ name: "rebuild" });
    await worker.cycleUntilHealthy();
    expect(await chain.calls("eth_getLogs")).toBeGreaterThan(0);
    expect(await expectSeen(chain)).toBe(510);
  });

  test("that are lost are fetched again, though the search for a deep reorg's fork would read them", async () => {
    const { chain, worker } = await synced(recorder());
    for (const { key } of await archivedFiles(worker)) await env.FILES.delete(key);
    await worker.kill();
    await chain.reorg(150, { blocks: 151, transfers: 30 });
    await worker.cycleUntilHealthy();
    await expectSeen(chain);
  });

  test("leave no other object behind, and a restored database that names one reads the archive", async () => {
    const chain = await eventChain({ history: [{ blocks: 200, transfers: 500 }, { blocks: 100 }] });
    const worker = await chain.deploy(recorder(), NO_AUDIT);
    const pending = async () => (await env.FILES.list({ prefix: "pending/" })).objects;
    worker.r2.before = (_, key) => String(key).includes("events_logs") && Promise.reject(new Error("R2 is down."));
    await sync(worker);
    const restore = await worker.backUp();
    worker.r2.before = null;
    await sync(worker);
    expect(await pending()).not.toEqual([]);
    await advance(700);
    await sync(worker);
    expect(await pending()).toEqual([]);

    await restore();
    await chain.resetCalls();
    await worker.command({ name: "rebuild" });
    expect([await chain.calls("eth_getLogs"), await expectSeen(chain)]).toEqual([0, 500]);
  });

  test("of a private source are served by no public route", async () => {
    const { worker } = await synced(recorder(undefined, undefined, { private: true }));
    const [{ key }] = await archivedFiles(worker);
    expect((await worker.fetch(`/${key}`)).status).toBe(401);
    for (const path of [`/files/${key}`, `/data/${key}`, `/data/${encodeURIComponent(`../${key}`)}`]) {
      expect((await worker.fetch(path)).status).toBe(404);
    }
  });

  test("go with the source when it is dropped, those of a former id included", async () => {
    const { chain, worker } = await synced();
    await env.FILES.put("archive/token-two/1.parquet", "another source's");
    await worker.redeploy(
      defineConfig({ sources: [recorder(undefined, undefined, { id: "token", formerId: "events" })] }),
    );
    await chain.mine({ transfers: 300 });
    await chain.mine({ blocks: 100 });
    await sync(worker);
    expect(new Set((await keys()).map((key) => key.split("/")[1]))).toEqual(
      new Set(["_manifests", "events", "token", "token-two"]),
    );

    await worker.redeploy(defineConfig({ sources: [recorder(undefined, undefined, { id: "other" })] }));
    await until(async () => (await (await worker.post("/admin/stored/token/drop", {})).json()).done);
    expect(await keys()).toEqual(["archive/token-two/1.parquet"]);
    expect((await env.FILES.list({ prefix: "pending/" })).objects).toEqual([]);
  });
});

describe("registry verify", () => {
  async function findings(contracts, nodes) {
    const chain = await eventChain({ nodes });
    const worker = await chain.deploy(
      recorder(
        contracts,
        Object.keys(contracts).map((name) => `${name}:Transfer`),
      ),
    );
    const all = [];
    for (let cursor; cursor !== null; ) {
      const report = await (await worker.post("/admin/verify", { cursor })).json();
      all.push(...report.findings.map(({ level, message }) => `${level}: ${message}`));
      cursor = report.next;
    }
    return all;
  }

  test("finds nothing wrong with a config that is right", async () => {
    expect(await findings({ Token })).toEqual([]);
  });

  test("names a pruned endpoint, an empty address, and starts that are too late", async () => {
    const contracts = { Token, Typo: { abi: erc20Abi, address: holder(1) }, Late: { ...Token, startBlock: 9_000_000 } };
    expect(await findings(contracts, [{}, { logsPrunedBelow: { block: START + 100 } }])).toEqual([
      expect.stringMatching(/^fail: it cannot give logs from block 1000 on/),
      `fail: there is no contract at ${holder(1)}`,
      "fail: 9000000 lies beyond the head, 1199",
      expect.stringMatching(/^note: it is older than its startBlock/),
    ]);
  });
});

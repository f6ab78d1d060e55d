import { env } from "cloudflare:workers";
import { describe, expect, test } from "vitest";
import manual from "../../../docs/dune.md?raw";
import { defineConfig, loop } from "../../../src/index.ts";
import { chainFor } from "../../../src/sim/evm/from-source.ts";
import { seconds } from "../support/clock.ts";
import { advance, deploy, until } from "../support/deployment.ts";
import { duneNode, storedObservations } from "../support/dune.ts";
import { blockHoursAgo, configOf, HOUR, hoursAgo, NEWEST, nodeFor, tokenSeries } from "../support/evm.ts";

import { cycle, drained, lastHoursRange, setUp } from "./dune-rig.ts";
import "./dune-failures.ts";

describe("what is sent", () => {
  test("every observation once, and the catalogue", async () => {
    const { worker, dune, series, expectLevel } = await setUp();
    expect(await cycle(worker)).toMatchObject({ ok: true, report: { rows: 60, batches: 1, catalogues: 1 } });
    await expectLevel();
    const { points } = await worker.json("/v1/series/price");
    const { ts, block, raw, value } = points.at(-1);
    expect(await dune.rows()).toContainEqual({
      ts,
      source: "chain",
      block_number: String(block),
      series_id: "price",
      status: "ok",
      value,
      raw_value: raw,
      ingested_at: expect.stringMatching(/^2026-12-20T12:3/),
    });
    expect(await dune.rows("tidemark_series")).toMatchObject([
      { series_id: "supply", network: "evm:1", args: "[]" },
      { series_id: "held", function_signature: "balanceOf(address)", args: JSON.stringify(series[1].args) },
      { series_id: "price", output: "1", decimals: "8" },
    ]);
  });

  test("a cycle with nothing new costs no credit, and one with a new hour costs one", async () => {
    const { worker, dune, expectLevel } = await drained();
    await worker.kill();
    await cycle(worker);
    expect(await dune.stats()).toMatchObject({ credits: 0, requests: 1 });
    await advance(HOUR);
    expect((await cycle(worker)).report).toEqual({ rows: 3, batches: 1, catalogues: 0 });
    expect(await dune.stats()).toMatchObject({ credits: 1, writes: ["insert tidemark_observations"] });
    await expectLevel();
  });

  test("rows on both sides of unread history, and that history once it is read", async () => {
    const { worker, dune, expectLevel } = await setUp({ hours: 100, variables: { ON_DEMAND: "yes" } });
    const send = () => cycle(worker, { steps: ["export-dune"], batchSize: 6 });
    for (const hours of [0, 40, 42, 99]) {
      const from = seconds(hoursAgo(hours));
      await worker.cycle({ steps: ["index"], scope: { range: [from, from + 1] } });
    }
    expect(await send()).toMatchObject({ ok: true, report: { rows: 4 * 3, batches: 2 } });
    await expectLevel();

    await cycle(worker);
    expect(await dune.rows()).toHaveLength(100 * 3);
    await expectLevel();
  });

  test("a corrected value wins, even if the clock has not moved on", async () => {
    const { worker, node, dune, expectLevel } = await drained({ nodes: [{ lying: true }] });
    const before = await dune.latest();
    await node.set({ lying: null });
    await worker.command({ name: "reread", range: lastHoursRange(5) });
    // A publication that met the jump of the clock would not keep its distance from the last.
    await until(async () => {
      const { publish, publishRun } = await worker.schedulerState();
      return !publish && !publishRun;
    });
    await advance(-60);
    expect((await cycle(worker)).report.rows).toBe(15);
    expect(await dune.latest()).not.toEqual(before);
    await expectLevel();
  });

  test("history filled in behind what was sent follows", async () => {
    const { worker, dune, expectLevel } = await setUp();
    await cycle(worker, { scope: { range: lastHoursRange(4) } });
    expect(await dune.rows()).toHaveLength(12);
    await cycle(worker);
    expect(await dune.rows()).toHaveLength(60);
    await expectLevel();
  });

  test("a new series, a renamed one and corrected decimals each send only that series", async () => {
    const [supply, held, price] = tokenSeries(blockHoursAgo(19));
    const { worker, dune } = await drained({ series: [supply, held], onChain: [price] });
    const sentAfter = async (...series) => {
      const before = (await dune.rows()).length;
      await worker.redeploy(configOf(series));
      expect((await cycle(worker)).report).toEqual({ rows: 20, batches: 1, catalogues: 1 });
      return (await dune.rows()).slice(before);
    };
    expect((await sentAfter(supply, held, price))[0].series_id).toBe("price");
    expect((await sentAfter({ ...supply, id: "total" }, held, price))[0].series_id).toBe("total");
    const [rescaled] = await sentAfter({ ...supply, id: "total" }, { ...held, decimals: 0 }, price);
    expect(rescaled).toMatchObject({ series_id: "held", value: rescaled.raw_value });
    expect(await dune.rows("tidemark_series")).toHaveLength(3);
  });

  test("a failed call has a status and no value, and text stays as it is", async () => {
    const description = '=1+1, "quoted"\nand a second line';
    const series = tokenSeries(blockHoursAgo(19)).map((one) => ({ ...one, description }));
    const chain = { overrides: { price: { reverts: [{ from: blockHoursAgo(0) }] } } };
    const { dune } = await drained({ series, chain });
    const failed = (await dune.rows()).filter(({ status }) => status !== "ok");
    expect(failed).toMatchObject([
      { series_id: "price", ts: NEWEST, status: "reverted", value: null, raw_value: null },
    ]);
    expect((await dune.rows("tidemark_series"))[0].description).toBe(description);
  });

  test("nothing of a private source, which the public routes do not serve either", async () => {
    const { worker, dune } = await setUp();
    const secret = tokenSeries(blockHoursAgo(19)).map((one) => ({ ...one, id: `secret.${one.id}` }));
    const [hidden] = configOf(secret, { id: "secret" }).sources;
    await worker.redeploy(defineConfig({ sources: [...worker.config.sources, { ...hidden, private: true }] }));
    expect((await cycle(worker)).report.rows).toBe(60);
    expect(await storedObservations(worker, "source = 'secret'")).toHaveLength(60);
    expect(JSON.stringify(await dune.act("tables"))).not.toContain("secret");
    await worker.cycle();
    for (const path of ["/v1/series/secret.price", "/v1/snapshots/secret", "/data/series.secret.price.json"]) {
      expect((await worker.fetch(path)).status).toBe(404);
    }
  });

  test("`full` clears the table and starts over; `batchSize` and `catalogue` are obeyed", async () => {
    const { worker, dune, expectLevel } = await drained({ hours: 4 });
    const { report } = await cycle(worker, { full: true, batchSize: 2, catalogue: false });
    expect(report).toMatchObject({ rows: 12, catalogues: 0 });
    const { writes, largestInsert } = await dune.stats();
    expect(new Set(writes)).toEqual(new Set(["clear tidemark_observations", "insert tidemark_observations"]));
    expect(largestInsert).toBe(2);
    expect(await dune.rows()).toHaveLength(12);
    await expectLevel();
  });

  test.each([{}, { listing: "absent" }, { listing: "lagging" }, { listing: "lagging", existing: 200 }])(
    "tables that another has filled are left alone until `full`: %j",
    async (options) => {
      const { worker, dune, expectLevel } = await drained({ dune: options });
      const before = await dune.act("tables");
      // The same Dune without its version is another target, whose tables are new to this Worker.
      await worker.redeploy(worker.config, { DUNE_API_URL: `${dune.url}/api/` });
      for (const _ of [1, 2]) {
        expect((await cycle(worker)).error).toMatch(/has dune.team.tidemark_observations.*PREFIX.*export dune --full/);
      }
      expect((await dune.stats()).writes).toEqual([]);
      expect(await dune.act("tables")).toEqual(before);

      await cycle(worker, { full: true });
      await advance(HOUR);
      expect((await cycle(worker)).ok).toBe(true);
      expect(await dune.rows()).toHaveLength(63);
      await expectLevel();
    },
  );

  test("tables beyond the first page of Dune's list are found, and not asked for again", async () => {
    const { worker, dune } = await setUp({ hours: 2 });
    for (const prefix of ["first", "second", "third"]) {
      await worker.redeploy(worker.config, { DUNE_TABLE_PREFIX: prefix });
      await cycle(worker);
    }
    await dune.resetStats();
    expect(await cycle(worker)).toMatchObject({ ok: true });
    expect(await dune.stats()).toMatchObject({ requests: 2, writes: [] });
  });

  test("another's table with a catalogue's name is not cleared", async () => {
    const { worker, dune } = await drained();
    await dune.act("delete", "tidemark_observations");
    await worker.redeploy(worker.config, { DUNE_API_URL: `${dune.url}/api/` });
    expect((await cycle(worker)).error).toMatch(/has dune.team.tidemark_series,/);
    expect((await dune.stats()).writes).toEqual([]);
  });

  test("the documented query gives each series' latest values once, without a series that is gone", async () => {
    const { worker, node, dune } = await drained({ nodes: [{ lying: true }] });
    await node.set({ lying: null });
    await worker.command({ name: "reread", range: lastHoursRange(5) });
    await worker.redeploy(configOf(tokenSeries(blockHoursAgo(19)).slice(1)));
    await dune.set({ insertFaults: [null, "stored-then-504"] });
    await cycle(worker);
    const [observations, series] = await Promise.all([dune.rows(), dune.rows("tidemark_series")]);
    expect(observations).toHaveLength(60 + 2 * 10);

    const view = (rows, place) =>
      `SELECT ${Object.keys(rows[0]).map((name) => `value ->> '${name}' AS "${name}"`)} FROM json_each(?${place})`;
    const documented = /```sql\n(.*?)```/s.exec(manual)[1].replaceAll("dune.{{namespace}}.", "");
    // SQLite stands in for Dune's engine, whichever store is under test.
    const { results: found } = await env.DB.prepare(
      `WITH loop_observations AS (${view(observations, 1)}), loop_series AS (${view(series, 2)}) ${documented}`,
    )
      .bind(JSON.stringify(observations), JSON.stringify(series))
      .all();
    const lines = found.map((row) => `${row.series_id} ${row.ts} ${row.block_number} ${row.raw_value}`);
    expect(lines.sort()).toEqual(await storedObservations(worker, "series_id != 'supply'"));
  });

  test("another prefix is filled from the start", async () => {
    const { worker, dune } = await drained();
    await worker.redeploy(worker.config, { DUNE_TABLE_PREFIX: "v2" });
    await cycle(worker);
    expect(await dune.latest("v2_observations")).toEqual(await storedObservations(worker));
  });
});

describe("Loop's tables", () => {
  const TVL = "eth.pool.expected_liquidity";

  async function loopSetUp() {
    const config = defineConfig(loop());
    const dune = await duneNode();
    const [eth, bsc] = await Promise.all(config.sources.map((source) => nodeFor(chainFor(source))));
    const worker = await deploy(config, { ETH_RPC_URLS: eth.url, BSC_RPC_URLS: bsc.url, ...dune.variables });
    const scope = { range: lastHoursRange(2) };
    const step = await cycle(worker, { scope });
    const expectLevel = async () =>
      expect(await dune.latest("loop_observations")).toEqual(await storedObservations(worker, "status = 'ok'"));
    return { config, worker, dune, scope, step, expectLevel };
  }

  test("are carried on from a predecessor, none of whose observations is lost", async () => {
    const { worker, dune, expectLevel } = await loopSetUp();
    const rowsOf = async (table) => (await dune.act("tables"))[table].rows;
    const theirs = await rowsOf("loop_observations");
    await worker.redeploy(worker.config, { DUNE_API_URL: `${dune.url}/api/` });
    await advance(60);
    expect((await cycle(worker, { steps: ["export-dune"] })).ok).toBe(true);
    const all = await rowsOf("loop_observations");
    expect([all.slice(0, theirs.length), all.length]).toEqual([theirs, 2 * theirs.length]);
    expect(await rowsOf("loop_series")).toHaveLength(146);
    await expectLevel();
  });

  test("have loop-indexer's columns, and both chains share one insert", async () => {
    const { dune, step, expectLevel } = await loopSetUp();
    // One of the 146 series reverts.
    expect(step.report).toEqual({ rows: 2 * 145, batches: 1, catalogues: 3 });
    await expectLevel();
    const tables = await dune.act("tables");
    const columns = (name) => tables[name].columns.map((one) => one.name + (one.nullable ? "?" : "")).join(" ");
    expect(columns("loop_observations")).toBe(
      "ts chain_id block_number market_id entity_type entity_id metric series_id unit value raw_value ingested_at",
    );
    expect(columns("loop_markets")).toBe(
      "market_id name chain chain_id underlying_symbol underlying_address underlying_decimals pool_address pool_symbol staking_address? staking_symbol? start_block",
    );
    expect(columns("loop_vaults")).toBe(
      "market_id vault_id name address collateral_symbol collateral_address collateral_decimals registered deployed_block notes?",
    );
    expect(columns("loop_series")).toBe(
      "series_id chain chain_id market_id entity_type entity_id metric contract_address function_signature decimals unit description active_from_block",
    );
    expect(tables.loop_markets.rows.map((row) => row.market_id)).toEqual(["bnb", "btc", "eth", "usd"]);
    expect(tables.loop_vaults.rows.filter(({ registered }) => registered === "true")).toHaveLength(15);
    expect(tables.loop_series.rows).toHaveLength(146);
    expect(tables.loop_observations.rows.find((row) => row.series_id === TVL)).toMatchObject({
      chain_id: "1",
      market_id: "eth",
      entity_type: "pool",
      metric: "expected_liquidity",
      unit: "WETH",
    });
  });

  test("a value that a re-read turns into a revert does not stay; a revert read again costs no refill", {
    tags: "slow",
  }, async () => {
    const { config, worker, dune, scope, expectLevel } = await loopSetUp();
    const rereadFrom = async (overrides) => {
      const node = await nodeFor(chainFor(config.sources[0], { overrides }), { lying: true });
      await worker.redeploy(config, { ETH_RPC_URLS: node.url });
      await worker.command({ name: "reread", range: scope.range }, "ethereum", scope);
      await dune.resetStats();
      expect((await cycle(worker, { steps: ["export-dune"] })).ok).toBe(true);
      await expectLevel();
      return (await dune.stats()).writes;
    };
    expect(await rereadFrom({})).toEqual(["insert loop_observations"]);
    const overrides = { [TVL]: { reverts: [{ from: blockHoursAgo(0) - 100, reason: "paused" }] } };
    expect(await rereadFrom(overrides)).toEqual(["clear loop_observations", "insert loop_observations"]);
  });
});

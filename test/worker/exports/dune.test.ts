import { describe, expect, test } from "vitest";
import { defineConfig, loop } from "../../../src/index.ts";
import { chainFor } from "../../../src/sim/evm/from-source.ts";
import { clock, seconds } from "../support/clock.ts";
import { advance, deploy, until } from "../support/deployment.ts";
import { DUNE_KEY, duneNode, storedObservations } from "../support/dune.ts";
import { blockHoursAgo, configOf, HOUR, hoursAgo, indexer, NEWEST, NOW, nodeFor, tokenSeries } from "../support/evm.ts";

const STEPS = ["index", "export-dune"];

async function cycle(worker, request = {}) {
  const { steps } = await worker.cycle({ steps: STEPS, ...request });
  return steps.find(({ name }) => name === "export-dune");
}

/** Three series and twenty hours, with nothing run yet. */
async function setUp({ dune: options, variables, ...rest } = {}) {
  const dune = await duneNode(options);
  const made = await indexer({ hours: 20, variables: { ...dune.variables, ...variables }, ...rest });
  const expectLevel = async () => expect(await dune.latest()).toEqual(await storedObservations(made.worker));
  return { ...made, dune, expectLevel };
}

/** The same, with everything sent. */
async function drained(options) {
  const made = await setUp(options);
  expect(await cycle(made.worker)).toMatchObject({ ok: true });
  await made.dune.resetStats();
  return made;
}

const lastHoursRange = (count) => [seconds(hoursAgo(count - 1)), seconds(NEWEST) + 1];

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

  test("a corrected value wins, even within the same second", async () => {
    const { worker, node, dune, expectLevel } = await drained({ nodes: [{ lying: true }] });
    const before = await dune.latest();
    await node.set({ lying: null });
    await worker.command({ name: "reread", range: lastHoursRange(5) });
    await advance(-2);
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

  test("another prefix is filled from the start", async () => {
    const { worker, dune } = await drained();
    await worker.redeploy(worker.config, { DUNE_TABLE_PREFIX: "v2" });
    await cycle(worker);
    expect(await dune.latest("v2_observations")).toEqual(await storedObservations(worker));
  });
});

describe("when Dune fails", () => {
  test("inserts without a verdict are repeated, and the catalogue is not doubled", async () => {
    const insertFaults = ["stored-then-504", null, "stored-then-drop", null, 429];
    const { worker, dune, expectLevel } = await setUp({ dune: { insertFaults } });
    expect(await cycle(worker, { batchSize: 30 })).toMatchObject({ ok: true, report: { rows: 60, batches: 2 } });
    expect(await dune.rows("tidemark_series")).toHaveLength(3);
    expect(await dune.rows()).toHaveLength(90);
    await expectLevel();
  });

  test.each([
    [402, /HTTP 402.*credits/],
    [400, /HTTP 400/],
    ["short-count", /confirmed 29 of the 30 rows/],
  ])("%s fails the step at once, and the next cycle sends only the rest", async (fault, error) => {
    const { worker, expectLevel } = await setUp({ dune: { insertFaults: [null, null, fault] } });
    expect(await cycle(worker, { batchSize: 30 })).toMatchObject({ error: expect.stringMatching(error) });
    expect(await cycle(worker)).toMatchObject({ ok: true, report: { rows: 30 } });
    await expectLevel();
  });

  test("an outage is given up on after four retries", async () => {
    const { worker, dune } = await setUp({ dune: { down: 503 } });
    const ended = cycle(worker);
    await until(async () => {
      await advance(10);
      await worker.post("/admin/run", { steps: [] });
      return (await worker.agenda()).finished > 0;
    });
    expect((await ended).error).toMatch(/Could not create dune.team.tidemark_series: HTTP 503/);
    expect((await dune.stats()).requests).toBe(5);
  });

  test("a throttled export leaves the rest to the next cycle after twenty minutes", async () => {
    const { worker, dune, expectLevel } = await setUp({ dune: { insertFaults: [null, null, 429, null, 429] } });
    const ended = cycle(worker, { batchSize: 15 });
    await until(async () => (await dune.rows())?.length);
    await advance(20 * 60);
    expect((await ended).error).toMatch(/still being filled/);
    expect((await cycle(worker)).ok).toBe(true);
    await expectLevel();
  });

  test("a wrong key is named and not shown, and a missing namespace is named", async () => {
    const { worker } = await setUp({ variables: { DUNE_API_KEY: `not-${DUNE_KEY}` } });
    const { error } = await cycle(worker);
    expect(error).toMatch(/HTTP 401.*Check DUNE_API_KEY/);
    expect(error).not.toContain(DUNE_KEY);
    await worker.redeploy(worker.config, { DUNE_NAMESPACE: "" });
    expect((await cycle(worker)).error).toBe("DUNE_NAMESPACE is not set.");
  });

  test("deleted tables are refilled, though there is nothing new", async () => {
    const { worker, dune, expectLevel } = await drained();
    await dune.act("delete", "tidemark_observations");
    await dune.act("delete", "tidemark_series");
    expect((await cycle(worker)).report).toEqual({ rows: 60, batches: 1, catalogues: 1 });
    await expectLevel();
  });

  test("without a list of tables, the next insert finds the deletion", async () => {
    const { worker, dune, expectLevel } = await drained({ dune: { listing: "absent" } });
    await dune.act("delete", "tidemark_observations");
    await advance(HOUR);
    expect((await cycle(worker)).report.rows).toBe(63);
    await expectLevel();
  });

  test.each([200, 409])(
    "a list that lags causes no refill, if Dune says %i of a table that exists",
    async (existing) => {
      const { worker, dune } = await drained({ dune: { listing: "lagging", existing } });
      expect((await cycle(worker)).ok).toBe(true);
      expect((await dune.stats()).writes).toEqual([]);
    },
  );
});

describe("when our side fails", () => {
  test("a log trimmed while Dune is down loses nothing, and repeats nothing", async () => {
    const { worker, dune, expectLevel } = await drained();
    await dune.set({ down: 402 });
    await advance(2 * HOUR);
    expect((await cycle(worker)).ok).toBe(false);
    await worker.query("DELETE FROM commits WHERE seq < (SELECT max(seq) FROM commits)");
    await dune.set({ down: null });
    expect((await cycle(worker)).report.rows).toBe(6);
    await expectLevel();
  });

  test("a log trimmed past the cursor has everything sent again", async () => {
    const { worker, node, expectLevel } = await drained({ nodes: [{ lying: true }] });
    await node.set({ lying: null });
    await worker.command({ name: "reread", range: lastHoursRange(5) });
    await advance(HOUR);
    await worker.cycle({ steps: ["index"] });
    await worker.query("DELETE FROM commits WHERE seq < (SELECT max(seq) FROM commits)");
    expect((await cycle(worker)).report.rows).toBe(63);
    await expectLevel();
  });

  test("after a restore, only what is read again is sent again", async () => {
    const { worker, node, expectLevel } = await drained();
    const restore = await worker.backUp();
    await node.set({ lying: true });
    await advance(2 * HOUR);
    await cycle(worker);
    await restore();
    await node.set({ lying: null });
    expect((await cycle(worker)).report.rows).toBe(6);
    await expectLevel();
  });

  test("a restore to before a clear does not leave the table half full", async () => {
    const { worker, dune, expectLevel } = await drained();
    const restore = await worker.backUp();
    await dune.set({ insertFaults: [null, 402] });
    await cycle(worker, { full: true, batchSize: 30, catalogue: false });
    await restore();
    await cycle(worker);
    await expectLevel();
  });

  test("a crash between Dune's confirmation and our note of it only repeats rows", async () => {
    const { worker, dune, expectLevel } = await setUp();
    worker.d1.before = async (sql) => {
      if (sql.includes('into "dune_ledgers"') && (await dune.rows())?.length)
        throw new Error("Network connection lost");
    };
    expect((await cycle(worker, { batchSize: 30 })).ok).toBe(false);
    worker.d1.before = null;
    await worker.kill();
    await cycle(worker);
    expect(await dune.rows()).toHaveLength(90);
    await expectLevel();
  });

  test("on the Free plan no alarm makes over 50 requests or queries", async () => {
    const { worker, dune, expectLevel } = await setUp({ hours: 60, variables: { CLOUDFLARE_PLAN: "free" } });
    await worker.cycleUntilHealthy();
    const alarms = [];
    const mark = async () => alarms.push([worker.d1.queries, (await dune.stats()).requests]);
    // Each alarm begins by reading the ledger.
    worker.d1.before = (sql) => sql.includes('from "dune_ledgers"') && mark();
    const { report } = await cycle(worker, { steps: ["export-dune"], full: true, batchSize: 3 });
    await mark();
    expect(report.batches).toBe(60);
    const spent = alarms.slice(1).flatMap((counts, index) => counts.map((count, kind) => count - alarms[index][kind]));
    expect(alarms.length).toBeGreaterThan(3);
    expect(Math.max(...spent)).toBeLessThanOrEqual(50);
    await expectLevel();
  });
});

describe("Loop's tables", () => {
  const TVL = "eth.pool.expected_liquidity";

  async function loopSetUp() {
    clock.set(NOW);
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

  test("a value that a re-read turns into a revert does not stay; a revert read again costs no refill", async () => {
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

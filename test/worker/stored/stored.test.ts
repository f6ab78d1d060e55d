import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { expect, inject, test, vi } from "vitest";
import { defineConfig } from "../../../src/index.ts";
import { variablesFor } from "../../../src/sim/exchange/demo.ts";
import { MIGRATIONS } from "../../../src/store/d1/migrations.ts";
import { NOW } from "../support/clock.ts";
import { ADMIN, advance, deploy } from "../support/deployment.ts";
import { expectTruth, HOUR, indexer, NO_AUDIT } from "../support/evm.ts";
import { asleep, simulatedExchange } from "../support/exchange.ts";
import { lendingConfig, stellarNode } from "../support/stellar.ts";

// Each `.json` here is all that a release stored for a small config with every source, and what it then answered.
// They are never edited. When a format changes, `RECORD_FORMAT=<n> npm test -- stored` adds one.
const formats = import.meta.glob("./*.json", { eager: true, import: "default" });

const HOURS = 40;

/** Today's names of the first release's own tables. */
const RENAMED = {
  ...Object.fromEntries(
    ["progress", "commits", "runs", "commands", "points", "series"].map((name) => [name, `tidemark_${name}`]),
  ),
  pieces: "tidemark_segments",
  dune_ledgers: "tidemark_dune_exports",
};

const ROUTES = [
  ...["supply", "held", "price"].flatMap((id) => [`/v1/series/${id}`, `/data/series.${id}.json`]),
  ...["/v1/snapshots/chain", "/v1/coverage", "/data/catalogue.json", "/v1/soroban/stellar/events?limit=2"],
  ...["markets", "accounts", "activity", "liquidations"].map((list) => `/v1/lending/${list}?limit=2`),
  ...["orders", "fills", "triggers", "positions", "events", "vaults"].map((list) => `/v1/exchange/${list}?limit=2`),
];

const withEverySource = (grid) =>
  defineConfig({
    sources: [...grid.sources, ...lendingConfig().sources, ...asleep().sources],
    plugins: asleep().plugins,
  });

/** Always at the same instant, since lag and interest are worked out to the moment of asking. */
async function answersOf(worker, routes) {
  const frozen = vi.spyOn(Date, "now").mockReturnValue(Date.parse(NOW) + 600_000);
  const answers = {};
  for (const route of routes) {
    const response = await worker.fetch(route, { headers: ADMIN });
    expect(response.status, route).toBe(200);
    answers[route] = await response.json();
  }
  frozen.mockRestore();
  return answers;
}

const objectsOf = (worker) => [
  ["COORDINATOR", "coordinator"],
  ...worker.config.sources.map(({ id }) => ["SOURCES", id]),
];

const inObject = ([namespace, name], work) =>
  runInDurableObject(env[namespace].getByName(name), (_, { storage }) => work(storage.kv));

test.runIf(inject("recordFormat"))("record today's format", async () => {
  const { worker: grid, node } = await indexer({ hours: HOURS });
  const exchange = await simulatedExchange({ accounts: 3 });
  await exchange.act("trade", { records: 40 });
  await exchange.act("moveMoney", { events: 12 });
  const stellar = await stellarNode({ history: 4, traffic: { perLedger: 3, accounts: 3, swingLedgers: 2 } });
  const endpoints = { RPC_URLS: node.url, STELLAR_RPC_URLS: stellar.url, ...(await variablesFor(exchange)) };
  const worker = await deploy(withEverySource(grid.config), endpoints);
  await worker.cycleUntilHealthy();
  await worker.command({ name: "audit", sample: 2 }, "chain");
  await worker.post("/admin/pause");

  const schema = await worker.query(
    "SELECT type, name, sql FROM sqlite_schema WHERE sql NOTNULL AND name NOT GLOB '_cf_*' AND name NOT GLOB 'sqlite_*'",
  );
  const stored = { schema: schema.map(({ sql }) => sql), rows: {}, bucket: {}, objects: [] };
  for (const { name } of schema.filter(({ type }) => type === "table")) {
    stored.rows[name] = await env.DB.prepare(`SELECT * FROM "${name}"`).raw();
  }
  for (const { key } of (await env.FILES.list()).objects) stored.bucket[key] = await (await env.FILES.get(key)).text();
  for (const object of objectsOf(worker)) stored.objects.push([object, await inObject(object, (kv) => [...kv.list()])]);
  const format = { ...stored, answers: await answersOf(worker, ROUTES) };
  await expect(`${JSON.stringify(format)}\n`).toMatchFileSnapshot(`${inject("recordFormat")}.json`);
});

async function load({ schema, rows, bucket, objects }) {
  const inserts = Object.entries(rows).flatMap(([table, own]) =>
    own.map((row) => env.DB.prepare(`INSERT INTO "${table}" VALUES (${row.map(() => "?")})`).bind(...row)),
  );
  await env.DB.batch([...schema.map((sql) => env.DB.prepare(sql)), ...inserts]);
  for (const [key, text] of Object.entries(bucket)) await env.FILES.put(key, text);
  for (const [object, entries] of objects) await inObject(object, (kv) => entries.map((entry) => kv.put(...entry)));
}

test.each(Object.entries(formats))("%s opens whole through every migration, and is carried on", async (_, format) => {
  const { worker, node, chain } = await indexer({ hours: HOURS, variables: NO_AUDIT });
  await load(format);
  await worker.redeploy(withEverySource(worker.config));

  expect(await answersOf(worker, Object.keys(format.answers))).toMatchObject(format.answers);
  expect((await worker.query("SELECT name FROM d1_migrations")).map(({ name }) => name)).toEqual(
    Object.keys(MIGRATIONS),
  );
  for (const [table, rows] of Object.entries(format.rows)) {
    const [{ count }] = await worker.query(`SELECT count(*) AS count FROM "${RENAMED[table] ?? table}"`);
    expect(count, table).toBeGreaterThanOrEqual(rows.length);
  }

  await advance(HOUR);
  expect((await worker.cycle({ steps: ["index", "files"], sources: ["chain"] })).ok).toBe(true);
  expect(await expectTruth(worker, chain)).toHaveLength(HOURS + 1);
  expect((await node.stats()).calls).toBeLessThan(10);
});

import { env } from "cloudflare:workers";
import { getTableName } from "drizzle-orm";
import { describe, expect, it, onTestFinished } from "vitest";
import { ledgerEvents } from "../../../src/chains/canton/schema.ts";
import * as exported from "../../../src/presets/exchange/index.ts";
import { LISTS } from "../../../src/presets/exchange/lists.ts";
import { MIGRATIONS } from "../../../src/store/d1/migrations.ts";
import { unwrittenColumns } from "../support/columns.ts";
import { onPostgres } from "../support/database.ts";
import { ADMIN, advance } from "../support/deployment.ts";
import {
  asleep,
  deployExchange,
  expectEngineMirrored,
  expectLedgerMirrored,
  listAll,
  READER,
  sync,
} from "../support/exchange.ts";
import { BOTH_ORDERS, fill } from "./entries.ts";

it("mirrors trading, deposits, withdrawals and settlement, and writes every column", async () => {
  const { node, worker } = await deployExchange();
  for (const ticks of [500, 3, 200]) {
    await node.act("run", { ticks });
    expect((await sync(worker)).steps[0].error).toBeNull();
  }
  expect(await worker.cycle()).toMatchObject({ ok: true });
  await expectEngineMirrored(worker, node);
  await expectLedgerMirrored(worker, node);
  expect(await unwrittenColumns(worker, { ...exported, ledgerEvents })).toEqual([]);

  await worker.query("UPDATE engine_triggers SET fired_limit = NULL");
  await worker.query("UPDATE batch_manifests SET wal_check = 'pending'");
  expect((await unwrittenColumns(worker, exported)).sort()).toEqual([
    "batch_manifests.wal_check",
    "engine_triggers.fired_limit",
  ]);
});

describe("the cross-check", () => {
  async function settled(walHash) {
    const { node, worker } = await deployExchange();
    const { seq } = await node.act("trade", { records: 60 });
    const { offset } = await node.act("settle", { walHash });
    await node.act("trade", { records: 20 });
    return { node, worker, seq, offset };
  }
  const verdicts = async (worker) => (await listAll(worker, "batch_manifests")).map(({ walCheck }) => walCheck);
  const ORDERS = [
    ["canton", "engine"],
    ["engine", "canton"],
  ];

  it.each(ORDERS)("passes a true manifest when %s is read before %s", async (...sources) => {
    const { worker } = await settled();
    for (const source of [...sources, "canton"]) await sync(worker, source);
    expect(await verdicts(worker)).toEqual(["match"]);
    expect((await worker.fetch("/health")).status).toBe(200);
  });

  it.each(ORDERS)("fails health for a false one when %s is read before %s", async (first, second) => {
    const { worker, seq, offset } = await settled("ab".repeat(32));
    await sync(worker, first);
    expect((await worker.health(first)).status).toBe(200);
    await sync(worker, second);
    const reason = expect.stringContaining(`at offset ${offset} is not the hash of record ${seq}`);
    expect(await worker.health(second)).toMatchObject({ status: 503, state: "mismatch", reason });
    await sync(worker, first);
    expect(await worker.health(first)).toMatchObject({ status: 503, state: "mismatch", reason });
  });

  it("stands through later matches and a rebuild, until an operator accepts it", async () => {
    const { node, worker, offset } = await settled("ab".repeat(32));
    await node.act("settle");
    await sync(worker, "engine");
    await sync(worker, "canton");
    await worker.command({ name: "rebuild" }, "canton");
    expect(await verdicts(worker)).toEqual(["mismatch", "match"]);

    await worker.command({ name: "accept", range: [offset, offset + 1], reason: "corrected by batch 2" }, "canton");
    await sync(worker);
    expect(await verdicts(worker)).toEqual(["accepted", "match"]);
    expect((await worker.fetch("/health")).status).toBe(200);
    await worker.command({ name: "unaccept", range: [offset, offset + 1] }, "canton");
    expect((await worker.health("canton")).state).toBe("mismatch");
  });

  /** A false manifest has been accepted, and then another participant with an empty ledger has taken over. */
  async function acceptedAndMoved() {
    const { node, worker, offset } = await settled("ab".repeat(32));
    const range = [1, offset + 1];
    await sync(worker, "engine");
    await sync(worker, "canton");
    await worker.command({ name: "accept", range, reason: "known" }, "canton");
    await node.act("rollBack", { offset: 0 });
    await node.set({ participantId: "other::1220bb" });
    await worker.command({ name: "bootstrap", reason: "moved" }, "canton");
    await worker.command({ name: "rebuild" }, "canton");
    expect((await worker.health("canton")).status).toBe(200);
    return { node, worker, offset, range };
  }

  it("can be accepted at an offset that only an earlier participant had", async () => {
    const { worker, range } = await acceptedAndMoved();
    await worker.command({ name: "unaccept", range }, "canton");
    expect((await worker.health("canton")).state).toBe("mismatch");
    await worker.command({ name: "accept", range, reason: "known" }, "canton");
    expect((await worker.health("canton")).status).toBe(200);
  });

  it("is not accepted for another participant's manifest at the same offset", async () => {
    const { node, worker, offset } = await acceptedAndMoved();
    await node.act("settle", { walHash: "cd".repeat(32) });
    await sync(worker, "engine");
    await sync(worker, "canton");
    const [, { createdOffset }] = await listAll(worker, "batch_manifests");
    expect(createdOffset).toBeLessThanOrEqual(offset);
    expect(await verdicts(worker)).toEqual(["accepted", "mismatch"]);
    expect((await worker.health("canton")).state).toBe("mismatch");
  });

  it("cannot be accepted ahead of time", async () => {
    const { worker, offset } = await settled();
    await sync(worker);
    const range = [offset, offset + 1];
    await expect(worker.command({ name: "accept", range, reason: "x" }, "canton")).rejects.toThrow("nothing to accept");
    await expect(worker.command({ name: "unaccept", range }, "canton")).rejects.toThrow("Nothing in that range");
  });

  it("says so when the mapping leaves it nothing to compare", async () => {
    const { worker } = await settled();
    for (const fields of [{ wal_hash: null }, { toSeq: null }]) {
      await worker.redeploy(asleep({ canton: { tables: { batch_manifests: { fields } } } }));
      await sync(worker);
      expect(await verdicts(worker)).toEqual(["unchecked"]);
    }
  });

  it("exposes an endpoint that has fallen behind its engine, and looks quiet", async () => {
    const { node, worker } = await deployExchange();
    await node.set({ frozenAt: (await node.act("trade", { records: 20 })).seq });
    await sync(worker);
    const { seq } = await node.act("trade", { records: 20 });
    await node.act("settle");
    for (const source of ["canton", "engine"]) await sync(worker, source);
    await advance(120);
    await sync(worker, "engine");
    expect(await worker.health("engine")).toMatchObject({
      status: 503,
      head: seq,
      reason: expect.stringContaining(`record ${seq} is known to exist`),
    });
    expect((await worker.json("/v1/exchange/fills", { headers: READER })).freshness.complete).toBe(false);
  });
});

describe("the lists", () => {
  const get = (worker, path) => worker.fetch(`/v1/exchange/${path}`, { headers: READER });

  async function busy(ticks = 300) {
    const { node, worker } = await deployExchange();
    await node.act("run", { ticks });
    await worker.cycle();
    return { node, worker };
  }

  it("need a token, are never cached, and reach no public file", async () => {
    const { worker } = await busy(70);
    const paths = Object.keys((await worker.json("/openapi.json")).paths).filter((path) =>
      path.startsWith("/v1/exchange/"),
    );
    expect(paths).toHaveLength(11);
    for (const path of paths) {
      const answers = await Promise.all(
        [{}, { Authorization: "Bearer wrong" }, READER, ADMIN].map((headers) => worker.fetch(path, { headers })),
      );
      expect(answers.map(({ status }) => status)).toEqual([401, 401, 200, 200]);
      for (const { headers } of answers) expect(headers.get("Cache-Control")).toContain("no-store");
    }
    const { objects } = await env.FILES.list();
    // The archive holds private events too, behind the token.
    const read = (key) => (key.startsWith("archive/") ? worker.fetch(`/${key}`) : env.FILES.get(key));
    const files = await Promise.all(objects.map(async ({ key }) => (await read(key)).text()));
    const open = await Promise.all(
      ["/health", "/v1/status", "/v1/coverage"].map(async (path) => (await worker.fetch(path)).text()),
    );
    expect([...files, ...open].join()).not.toMatch(/trader-|operator::/);
  });

  it("filter by any mix of account, market and status, in pages that read no more as history grows", {
    tags: "slow",
  }, async () => {
    const { node, worker } = await busy();
    await node.act("trade", { records: 6_000, movesPerBatch: 50 });
    await node.act("moveMoney", { events: 2_000 });
    await sync(worker);
    for (const { path, filters } of LISTS) {
      const name = path.split("/").at(-1);
      const all = await listAll(worker, name);
      const sample = all.slice(Math.floor(all.length / 2)).find(({ account }) => account !== null);
      const fieldOf = (filter) => (filter === "account" && "owner" in sample ? "owner" : filter);
      const has = (item, filter) =>
        item[fieldOf(filter)] === sample[fieldOf(filter)] ||
        (filter === "account" &&
          [item.payload?.maker_account, item.payload?.taker_account].includes(sample.account ?? ""));
      const subsets = Object.keys(filters).reduce(
        (sets, filter) => sets.flatMap((set) => [set, [...set, filter]]),
        [[]],
      );
      for (const subset of subsets) {
        const query = new URLSearchParams(subset.map((filter) => [filter, sample[fieldOf(filter)]]));
        const expected = all.filter((item) => subset.every((filter) => has(item, filter))).reverse();
        worker.d1.reset();
        const page = await (await get(worker, `${name}?limit=3&${query}`)).json();
        const next = page.next && (await (await get(worker, `${name}?limit=3&cursor=${page.next}&${query}`)).json());
        expect([...page.items, ...(next?.items ?? [])], `${name}?${query}`).toEqual(expected.slice(0, 6));
        expect(worker.d1.rowsRead, `${name}?${query}`).toBeLessThan(400);
      }
    }
    const live = await listAll(worker, "orders", { status: "open,partially_filled" });
    expect(new Set(live.map(({ status }) => status))).toEqual(new Set(["open", "partially_filled"]));
  });

  it("give an account's events, with its fills on either side and the records that name only its order", async () => {
    const { node, worker } = await deployExchange();
    const closed = { type: "order_closed", payload: { order_id: "a", status: "cancelled" } };
    const withItself = fill({
      fill_id: "g",
      kind: "adl",
      market: "ETH-USD",
      maker_account: "alice",
      maker_order_id: null,
      taker_order_id: null,
    });
    await node.act("append", { entries: [...BOTH_ORDERS, fill(), withItself] });
    await sync(worker, "engine");
    await node.act("append", { entries: [closed, { type: "note", payload: {} }] });
    await sync(worker, "engine");
    const found = async (query) => (await listAll(worker, "events", { limit: 1, ...query })).map(({ seq }) => seq);
    expect(await found({ account: "alice" })).toEqual([1, 3, 4, 5]);
    expect(await found({ account: "alice", order: "desc" })).toEqual([5, 4, 3, 1]);
    expect(await found({ account: "bob" })).toEqual([2, 3]);
    expect(await found({ account: "alice", market: "BTC-USD", type: "fill" })).toEqual([3]);
    expect(await found({ market: "BTC-USD" })).toEqual([1, 2, 3, 5]);
    expect(await found({ type: "note" })).toEqual([6]);
    expect(await found({ account: "alice", type: "note" })).toEqual([]);
  });

  it("refuse a parameter that they would otherwise ignore", async () => {
    const { worker } = await deployExchange();
    for (const path of [
      "orders?acount=a",
      "orders?account=",
      "orders?status=done",
      "vaults?market=a",
      "fills?cursor=x",
      "fills?limit=1001",
    ]) {
      expect((await get(worker, path)).status, path).toBe(400);
    }
    expect((await get(worker, "orders?maxLag=1m")).status).toBe(503);
  });
});

describe.skipIf(onPostgres)("code that is ahead of its migrations", () => {
  const NAME = "9999_fired_limit.sql";
  const MIGRATION =
    "ALTER TABLE engine_triggers ADD fired_size text;--> statement-breakpoint\nALTER TABLE engine_triggers ADD fired_limit text;";

  /** A populated database from before two columns existed, and code that carries the migration which adds them. */
  async function deployAhead(SELF_MIGRATE) {
    const { node, worker } = await deployExchange();
    await node.act("run", { ticks: 150 });
    await worker.cycle();
    await worker.kill();
    for (const column of ["fired_size", "fired_limit"])
      await worker.query(`ALTER TABLE engine_triggers DROP ${column}`);
    MIGRATIONS[NAME] = MIGRATION;
    onTestFinished(() => delete MIGRATIONS[NAME]);
    await worker.redeploy(worker.config, { SELF_MIGRATE });
    await node.act("run", { ticks: 150 });
    await expect(exported.assertSchemaVersion(env.DB)).rejects.toThrow(
      "lacks engine_triggers.fired_size, engine_triggers.fired_limit.",
    );
    return { node, worker };
  }

  async function askEverything(worker) {
    const paths = [...LISTS.map(({ path }) => path), "/health", "/v1/status", "/v1/coverage"];
    const [answers] = await Promise.all([
      Promise.all(paths.map((path) => worker.fetch(path, { headers: READER }))),
      worker.cron(),
    ]);
    const texts = await Promise.all(answers.map((answer) => answer.text()));
    expect(texts.join()).not.toMatch(/no such|no column/i);
    return answers.map(({ status }, index) => ({ status, text: texts[index] }));
  }

  async function expectCaughtUp(worker, node) {
    await exported.assertSchemaVersion(env.DB);
    await worker.command({ name: "rebuild" }, "engine");
    await expectEngineMirrored(worker, node);
  }

  it("is told of the tables' last migration, though every column is there", async () => {
    const touches = (sql) => LISTS.some(({ table }) => sql.includes(`\`${getTableName(table)}\``));
    expect(exported.SCHEMA_VERSION).toBe(Object.keys(MIGRATIONS).findLast((name) => touches(MIGRATIONS[name])));
    const { worker } = await deployExchange();
    await worker.post("/admin/migrate");
    await exported.assertSchemaVersion(env.DB);
    await worker.query("DELETE FROM d1_migrations WHERE name = ?", exported.SCHEMA_VERSION);
    await expect(exported.assertSchemaVersion(env.DB)).rejects.toThrow(`lacks ${exported.SCHEMA_VERSION}`);
  });

  it("migrates before it answers", async () => {
    const { node, worker } = await deployAhead("true");
    for (const { status } of await askEverything(worker)) expect(status).toBe(200);
    await expectCaughtUp(worker, node);
  });

  it("names the migration while it may not apply it", async () => {
    const { node, worker } = await deployAhead("false");
    for (const answer of await askEverything(worker))
      expect(answer).toEqual({ status: 503, text: expect.stringContaining(NAME) });
    await worker.post("/admin/migrate");
    await expectCaughtUp(worker, node);
  });
});

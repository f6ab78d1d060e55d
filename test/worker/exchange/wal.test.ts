import { describe, expect, it } from "vitest";
import * as schema from "../../../src/presets/exchange/index.ts";
import { variablesFor } from "../../../src/sim/exchange/demo.ts";
import { dumpTables } from "../support/columns.ts";
import { advance, until } from "../support/deployment.ts";
import { deployExchange, expectEngineMirrored, listAll, READER, simulatedExchange, sync } from "../support/exchange.ts";
import { BOTH_ORDERS, fill, order } from "./entries.ts";

async function mirrored(records = 300, options = {}) {
  const { node, worker } = await deployExchange(options);
  const { seq } = await node.act("trade", { records });
  await sync(worker, "engine");
  return { node, worker, seq };
}

const NOTE = { type: "note", payload: {} };

const auditOf = async (worker) => (await worker.json("/v1/status")).sources.find(({ id }) => id === "engine").audit;

describe("a bad batch", () => {
  it.each([
    ["text", /hash chain breaks|signature does not verify/],
    ["signature", /signature does not verify/],
    ["short-signature", /signature does not verify/],
    ["record", /it holds \d+ records/],
    ["key", /key stranger is not in WAL_KEYS/],
  ])("with spoilt %s stops the mirror exactly before it, until it is served whole", async (how, reason) => {
    const { node, worker } = await deployExchange({ options: { spoil: { seq: 150, how } } });
    const { seq: head } = await node.act("trade", { records: 300 });
    const cursor = (await node.act("batchOf", { seq: 150 })).first_seq - 1;
    await sync(worker, "engine");
    const health = await worker.health("engine");
    expect(health).toMatchObject({ status: 503, state: "halted", cursor, head, missing: head - cursor });
    expect(health.reason).toMatch(reason);
    expect(await worker.query("SELECT max(seq) AS last, count(*) AS n FROM engine_events")).toEqual([
      { last: cursor, n: cursor },
    ]);

    await node.set({ spoil: null });
    await sync(worker, "engine");
    await expectEngineMirrored(worker, node);
  });

  it.each([
    ["an unknown order", fill({ maker_order_id: "c" }), "unknown order"],
    ["a reused id", order(), "order id was used before"],
    ["an overfill", fill({ size: "2.00000001" }), "overfills"],
    ["another account's order", fill({ maker_account: "carol" }), "another account, market or side"],
    ["a trade without an order", fill({ taker_order_id: null }), "both order ids"],
    ["too many digits", fill({ price: "100.000000001" }), "price: expected a positive decimal"],
    ["a number for a size", order({ order_id: "c", size: 1 }), "size: expected a positive decimal"],
    ["half a character", order({ order_id: "c", account: "\ud800" }), "account: expected well-formed"],
    ["an unknown trigger", { type: "trigger_cancelled", payload: { trigger_id: "t" } }, "unknown trigger"],
  ])("that is signed but holds %s is left out whole, and names no account", async (_, entry, reason) => {
    const { node, worker } = await deployExchange();
    await node.act("append", { entries: BOTH_ORDERS });
    await node.act("append", { entries: [order({ order_id: "same-batch" }), entry] });
    await sync(worker, "engine");
    const health = await worker.health("engine");
    expect(health).toMatchObject({ status: 503, state: "halted", cursor: 2, head: 4 });
    expect(health.reason).toContain(`Record 4 (${entry.type})`);
    expect(health.reason).toContain(reason);
    expect(health.reason).not.toMatch(/alice|bob|carol/);
    expect((await listAll(worker, "orders")).map(({ orderId, status }) => orderId + status)).toEqual([
      "aopen",
      "bopen",
    ]);
  });

  it("deep in a backlog stops the mirror exactly before it", async () => {
    const { node, worker } = await mirrored(4_000, { options: { spoil: { seq: 2_500, how: "signature" } } });
    const cursor = (await node.act("batchOf", { seq: 2_500 })).first_seq - 1;
    expect(await worker.health("engine")).toMatchObject({ state: "halted", cursor });
  });

  it("is found when it reuses a fill id from an earlier page", async () => {
    const { node, worker } = await deployExchange();
    await node.act("append", { entries: [...BOTH_ORDERS, fill()] });
    await sync(worker, "engine");
    await node.act("append", { entries: [fill()] });
    await sync(worker, "engine");
    expect((await worker.health("engine")).reason).toContain("fill id was used before");
  });
});

describe("keys", () => {
  it("rotate at a batch boundary, and hold only within their range", async () => {
    const { node, worker, seq } = await mirrored(50);
    const [old] = JSON.parse(worker.variables.WAL_KEYS);
    const next = await node.act("useKey", { keyId: "k2" });
    const { seq: last } = await node.act("trade", { records: 50 });
    await worker.redeploy(worker.config, { WAL_KEYS: JSON.stringify([{ ...old, to_seq: seq }, next]) });
    await sync(worker, "engine");
    await expectEngineMirrored(worker, node);

    await node.act("useKey", { keyId: "k1" });
    await node.act("trade", { records: 5 });
    await sync(worker, "engine");
    expect(await worker.health("engine")).toMatchObject({
      state: "halted",
      cursor: last,
      reason: expect.stringContaining("outside the range of its key k1"),
    });
  });
});

describe("an engine that is not the one mirrored", () => {
  it("halts when its log is shorter, or was rewritten", async () => {
    const { node, worker, seq } = await mirrored(50);
    await node.act("append", { entries: [{ type: "note", payload: { take: 1 } }] });
    await sync(worker, "engine");
    await node.act("loseLastBatch");
    await sync(worker, "engine");
    expect((await worker.health("engine")).reason).toContain(`ends at ${seq}, before our record ${seq + 1}`);

    for (const take of [2, 3]) await node.act("append", { entries: [{ type: "note", payload: { take } }] });
    await sync(worker, "engine");
    expect((await worker.health("engine")).reason).toContain("hash chain breaks");
  });

  it("halts on a log that WAL_LOG_ID does not name", async () => {
    const { worker } = await mirrored(5, { variables: { WAL_LOG_ID: "production" } });
    expect((await worker.health("engine")).reason).toContain("serves the log simulated, but WAL_LOG_ID is production");
  });

  it("halts on another log, and a reread keeps the mirror", async () => {
    const { node, worker } = await mirrored(50);
    const other = await simulatedExchange({ logId: "second", seed: 2 });
    await other.act("trade", { records: 30 });
    await worker.redeploy(worker.config, { WAL_URL: `${other.url}/v1/wal` });
    await sync(worker, "engine");
    expect((await worker.health("engine")).reason).toContain("WAL_URL names another engine");

    await worker.redeploy(worker.config, { WAL_LOG_ID: "second" });
    await sync(worker, "engine");
    expect((await worker.health("engine")).reason).toContain("The mirror holds the log simulated");
    await worker.command({ name: "reread" }, "engine");
    expect((await worker.health("engine")).reason).toContain("tidemark drop engine");
    await expectEngineMirrored(worker, node);
  });

  it.each([
    ["is empty", 0],
    ["is shorter", 20],
    ["is longer, but rewritten", 200],
  ])("deletes nothing for a reread when its log %s", async (_, records) => {
    const { node, worker } = await mirrored(50);
    const before = await dumpTables(worker, schema);
    const other = await simulatedExchange({ seed: 2 });
    if (records > 0) await other.act("trade", { records });
    await worker.redeploy(worker.config, await variablesFor(other));

    await worker.command({ name: "reread" }, "engine");
    expect((await worker.health("engine")).status).toBe(503);
    expect(await dumpTables(worker, schema)).toEqual(before);
    await expectEngineMirrored(worker, node);
  });

  it("halts when it no longer keeps the next record, and says how many are missing", async () => {
    const { node, worker, seq } = await mirrored(50);
    const { seq: head } = await node.act("trade", { records: 50 });
    await node.act("truncate", { upTo: head });
    await sync(worker, "engine");
    const reason = expect.stringContaining(`record ${seq + 1} is gone`);
    expect(await worker.health("engine")).toMatchObject({ state: "halted", missing: head - seq, reason });
    expect((await worker.json("/v1/exchange/fills", { headers: READER })).freshness).toMatchObject({
      stale: true,
      complete: false,
    });
  });

  it("deletes nothing for a reread that a truncated log cannot serve", async () => {
    const { node, worker } = await mirrored();
    await node.act("truncate", { upTo: 100 });
    await worker.command({ name: "reread" }, "engine");
    expect((await worker.health("engine")).reason).toContain("nothing was deleted");
    await expectEngineMirrored(worker, node);
    await expect(worker.command({ name: "accept", range: [1, 9], reason: "x" }, "engine")).rejects.toThrow(
      "every record",
    );
  });
});

describe("an endpoint that has fallen behind", () => {
  it("is stale, with the records that it withholds counted as missing", async () => {
    const { node, worker, seq } = await mirrored(20);
    await node.set({ spoil: { seq: seq + 1, how: "drop" } });
    await node.act("append", { entries: [NOTE, NOTE] });
    await advance(120);
    await sync(worker, "engine");
    expect(await worker.health("engine")).toMatchObject({ status: 503, cursor: seq, head: seq + 2, missing: 2 });
  });

  it("is held to the end that it once gave, even after a restart", { tags: "slow" }, async () => {
    const { node, worker } = await deployExchange({ variables: { CLOUDFLARE_PLAN: "paid" } });
    const { seq: head } = await node.act("trade", { records: 7_500 });
    const frozenAt = (await node.act("batchOf", { seq: 7_000 })).last_seq;
    worker.d1.after = (sql) => sql.includes('INTO "engine_events"') && node.set({ frozenAt });
    await sync(worker, "engine");
    worker.d1.after = null;
    await worker.kill();
    await advance(120);
    await sync(worker, "engine");
    const reason = expect.stringContaining(`record ${head} is known to exist`);
    expect(await worker.health("engine")).toMatchObject({ status: 503, missing: head - frozenAt, reason });

    await node.set({ frozenAt: null });
    await sync(worker, "engine");
    expect((await worker.health("engine")).status).toBe(200);
  });

  it("is not one that replaces a bad batch with a shorter one", async () => {
    const { node, worker } = await deployExchange();
    await node.act("append", { entries: [NOTE] });
    await node.act("append", { entries: [fill(), NOTE] });
    await sync(worker, "engine");
    await node.act("loseLastBatch");
    await sync(worker, "engine");
    expect(await worker.health("engine")).toMatchObject({ status: 200, cursor: 1, head: 1 });
  });
});

it("keeps text as it came, spells each quantity one way, and stores unknown types", async () => {
  const { node, worker } = await deployExchange();
  const account = `'; DROP TABLE x; -- "é\\ \u{1f30a}\n\u0000 1.0`;
  const huge = "123456789012345678901234567890.12345678";
  await node.act("append", {
    entries: [
      order({ account, order_id: "007", price: "100.500", size: huge, extra: 1 }),
      { type: "constructor", payload: {} },
    ],
  });
  await node.act("append", {
    entries: [{ type: "funding", payload: { account, market: "1e3", amount: "-0.0000000000000001" } }],
  });
  await sync(worker, "engine");
  await node.act("append", { entries: [{ type: "funding", payload: { account, market: "1e3", amount: "5" } }] });
  await sync(worker, "engine");
  expect(await listAll(worker, "orders", { account })).toMatchObject([
    { account, orderId: "007", price: "100.5", size: huge },
  ]);
  expect(await listAll(worker, "positions")).toMatchObject([{ account, market: "1e3", funding: "4.9999999999999999" }]);
  expect(await listAll(worker, "events", { type: "constructor" })).toMatchObject([{ seq: 2, payload: {} }]);
});

it("hears of a record without polling, and stays healthy while the engine is quiet", { tags: "slow" }, async () => {
  const { node, worker } = await mirrored(10, { config: schema.exchange({ canton: { pollMs: 60_000 } }) });
  await worker.cron();
  const { seq } = await node.act("trade", { records: 10 });
  await until(async () => (await worker.health("engine")).cursor === seq);
  await node.resetStats();
  await scheduler.wait(1_000);
  expect((await node.stats()).requests["/v1/wal"] ?? 0).toBeLessThanOrEqual(3);

  await advance(600);
  await until(async () => (await worker.health("engine")).status === 200);
});

describe("rebuild and audit", () => {
  it("rebuilds the same rows without the engine, while the old ones go on answering", async () => {
    const { node, worker } = await mirrored(4_000);
    const before = await dumpTables(worker, schema);
    await worker.query("UPDATE engine_positions SET size = '9'");
    const damaged = await listAll(worker, "positions");
    await node.act("truncate", { upTo: 2_000 });

    const answers = [];
    worker.d1.after = async (sql) => {
      if (!sql.includes('INTO "tidemark_staged_engine_fills"')) return;
      answers.push(await worker.json("/v1/exchange/positions?order=asc&limit=1000", { headers: READER }));
    };
    await worker.command({ name: "rebuild" }, "engine");
    expect(answers.length).toBeGreaterThan(1);
    for (const answer of answers) expect(answer).toMatchObject({ items: damaged, freshness: { rebuilding: true } });
    expect(await dumpTables(worker, schema)).toEqual(before);
    expect((await worker.health("engine")).status).toBe(200);
  });

  it.each([
    ["UPDATE engine_positions SET fees = '0'", /engine_positions with number \d+ differs from the log in fees/],
    [
      "UPDATE engine_orders SET status = 'open' WHERE status = 'filled'",
      /engine_orders with seq \d+ differs from the log in status/,
    ],
    ["DELETE FROM engine_fills WHERE role = 'maker'", /engine_fills with number \d+ is missing/],
    [
      "INSERT INTO engine_positions SELECT 1, 'x', market, status, size, cost, entry_price, realized_pnl, fees, funding, updated_seq, updated_at FROM engine_positions LIMIT 1",
      /engine_positions has \d+ rows, but the log makes/,
    ],
  ])("finds %s, and a rebuild cures it", { tags: "slow" }, async (damage, mismatch) => {
    const { node, worker, seq } = await mirrored(1_200);
    await worker.command({ name: "audit" }, "engine");
    expect(await auditOf(worker)).toMatchObject({ mismatches: [], unchecked: [] });
    expect((await auditOf(worker)).checked).toBeGreaterThan(seq);

    await worker.query(damage);
    await worker.command({ name: "audit" }, "engine");
    await worker.command({ name: "audit", sample: 5 }, "engine");
    expect(await worker.health("engine")).toMatchObject({
      status: 503,
      state: "mismatch",
      reason: expect.stringMatching(mismatch),
    });

    await worker.command({ name: "rebuild" }, "engine");
    expect((await worker.health("engine")).status).toBe(200);
    await expectEngineMirrored(worker, node);
  });

  it("will not rebuild from a damaged log until the damage is read again", async () => {
    const { node, worker } = await mirrored();
    const events = await listAll(worker, "events");
    await worker.query(`UPDATE engine_events SET text = replace(text, '"ts":1', '"ts":2') WHERE seq = 120`);
    await worker.command({ name: "rebuild" }, "engine");
    expect((await worker.health("engine")).reason).toContain("The stored log is damaged");
    await worker.command({ name: "reread", range: [120, 121] }, "engine");
    expect(await listAll(worker, "events")).toEqual(events);
    await expectEngineMirrored(worker, node);
  });

  it("reads a damaged log again, though the batch after its end is refused", async () => {
    const { node, worker, seq } = await mirrored(60);
    const events = await worker.query("SELECT * FROM engine_events");
    await node.set({ spoil: { seq: seq + 1, how: "signature" } });
    await node.act("append", { entries: [NOTE] });
    await worker.query("UPDATE engine_events SET text = '{}' WHERE seq = 30");
    await worker.command({ name: "reread" }, "engine");
    expect(await worker.query("SELECT * FROM engine_events")).toEqual(events);
  });

  it.each(["size", "cost", "realized_pnl"])(
    "checks the positions in each cycle, and finds a wrong %s",
    async (column) => {
      const { worker } = await mirrored(150, { variables: { AUDIT_POINTS: "3" } });
      expect(await auditOf(worker)).toMatchObject({ mismatches: [], unchecked: [] });
      await worker.query(
        `UPDATE engine_positions SET ${column} = '77' WHERE number = (SELECT min(number) FROM engine_positions)`,
      );
      await sync(worker, "engine");
      expect(await worker.health("engine")).toMatchObject({
        status: 503,
        reason: expect.stringContaining("do not balance"),
      });
    },
  );

  it("samples in each cycle, and so finds a rewritten log of the same length", async () => {
    const { node, worker } = await mirrored(600, { variables: { AUDIT_POINTS: "3" } });
    expect((await auditOf(worker)).checked).toBeGreaterThanOrEqual(200);
    const { seq } = await node.act("append", { entries: [{ type: "note", payload: { take: 1 } }] });
    await sync(worker, "engine");
    await node.act("loseLastBatch");
    await node.act("append", { entries: [{ type: "note", payload: { take: 2 } }] });
    await sync(worker, "engine");
    expect((await worker.health("engine")).reason).toContain(
      `The engine's record ${seq} is not the one that is stored`,
    );
  });
});

it("keeps to the Free plan's limits, and writes under 8.5 rows a record", { tags: "slow" }, async () => {
  const { node, worker, seq } = await mirrored(2_500, { variables: { CLOUDFLARE_PLAN: "free", AUDIT_POINTS: "3" } });
  expect(worker.d1.rowsWritten / seq).toBeLessThan(8.5);
  await worker.command({ name: "audit" }, "engine");
  expect(await auditOf(worker)).toMatchObject({ mismatches: [], unchecked: [] });
  await expectEngineMirrored(worker, node);
});

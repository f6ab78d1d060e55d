// The suites prove that the Worker keeps to a limit only if the limit can refuse.
import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { range } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { NOTHING_SPENT } from "../../src/server/anonymous/spending.ts";
import { cloud, PER_DAY } from "./support/cloud.ts";
import { advance, until } from "./support/deployment.ts";
import { deployed } from "./support/entry.ts";
import { HOUR, indexer } from "./support/evm.ts";

async function account(plan) {
  const { worker, node } = await indexer({ hours: 1, variables: { CLOUDFLARE_PLAN: plan } });
  const { DB, FILES, METER } = deployed.env;
  const run = async (sql, ...values) =>
    DB.prepare(sql)
      .bind(...values)
      .run();
  const call = () => fetch(node.url, { method: "POST", body: '{"jsonrpc":"2.0","id":1,"method":"eth_chainId"}' });
  return { worker, DB, FILES, METER, run, ask: async () => (await call()).text() };
}

async function expectRefused(work, reason) {
  await expect(async () => work()).rejects.toThrow(reason);
  expect(cloud.refusals.splice(0)).toEqual([expect.stringMatching(reason)]);
}

const counting = (rows) => `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${rows})`;

const inMeter = (work) => runInDurableObject(env.METER.getByName("any"), (_, { storage }) => work(storage));

describe("an invocation", () => {
  /** Takes all but the last from the allowance by `spend`, which is quicker than the real thing. */
  const expectMost = (most, spend, last, reason) =>
    cloud.invoke(async () => {
      for (const _ of range(most - 1)) await spend();
      await last();
      await expectRefused(last, reason);
    });

  test("has 50 subrequests on the Free plan, and the next has its own", async () => {
    const { ask } = await account("free");
    await expectMost(50, ask, ask, /Too many subrequests/);
    await cloud.invoke(ask);
  });

  test.for([
    ["free", 50, 1_000],
    ["paid", 1_000, 10_000],
  ])("on the %s plan has %i queries, a batch being one, and %i calls to services", async ([plan, queries, calls]) => {
    const { DB, FILES, METER } = await account(plan);
    const batch = () => DB.batch([DB.prepare("SELECT 1"), DB.prepare("SELECT 2")]);
    await expectMost(queries, () => cloud.query([]), batch, /Too many API requests/);
    for (const last of [batch, () => FILES.head("any"), () => METER.getByName("any").add(NOTHING_SPENT)]) {
      await expectMost(calls, () => METER.getByName("any"), last, /Too many API requests/);
    }
  });

  test("has six requests waiting for a reply, and the seventh queues", async () => {
    const { ask } = await account("paid");
    const { connections, replies } = cloud.invoke(() => ({ ...cloud.invocation, replies: range(7).map(ask) }));
    await Promise.resolve();
    expect([connections.activeCount, connections.pendingCount]).toEqual([6, 1]);
    await Promise.all(replies);
  });

  test("is what an object's alarm runs in", async () => {
    const { worker } = await account("free");
    const seen = new Set();
    worker.d1.after = () => seen.add(cloud.invocation);
    await env.SOURCES.getByName("chain").wake("chain");
    await until(() => seen.values().some(({ requests, queries }) => requests > 0 && queries > 0), 20);
  });
});

describe("D1", () => {
  test("takes 2,000,000 bytes to a value and to a row, but more to a statement", async () => {
    const { run } = await account("paid");
    await run("CREATE TABLE t (a, b)");
    const half = "x".repeat(1_000_001);
    await run("INSERT INTO t VALUES (?, ?), (?, ?)", half, 1, half, 2);
    await expectRefused(() => run("INSERT INTO t VALUES (?, ?)", half, half), /SQLITE_TOOBIG/);
    await expectRefused(() => run("UPDATE t SET a = ?", "é".repeat(1_000_001)), /SQLITE_TOOBIG/);
    await expectRefused(() => run("UPDATE t SET a = ?", new ArrayBuffer(2_000_001)), /SQLITE_TOOBIG/);
  });

  test("gives 50 MB to a result", async () => {
    const { DB } = await account("paid");
    const megabytes = (count) => DB.prepare(`${counting(count)} SELECT hex(zeroblob(500000)) FROM n`).raw();
    expect(await megabytes(2)).toHaveLength(2);
    await expectRefused(() => megabytes(51), /larger than 50 MB/);
  });

  test("keeps its limits on a statement in local workerd too", async () => {
    const { run } = await account("paid");
    const withParameters = (count) => run(`SELECT 1 WHERE 1 IN (${range(count).map(() => "?")})`, ...range(count));
    const withTerms = (count) =>
      run(
        range(count)
          .map((term) => `SELECT ${term}`)
          .join(" UNION "),
      );
    const withBytes = (count) => run(`SELECT '${"x".repeat(count - 14)}' AS x`);
    const withPattern = (bytes) => run("SELECT 'x' LIKE ?", "x".repeat(bytes));
    const withColumns = (count) => run(`SELECT ${range(count)}`);
    for (const [statement, most] of [
      [withParameters, 100],
      [withTerms, 5],
      [withBytes, 100_000],
      [withPattern, 50],
      [withColumns, 100],
    ]) {
      await statement(most);
      await expect(statement(most + 1), statement.name).rejects.toThrow(/D1_ERROR/);
    }
  });
});

test("R2 takes one write a second to a key", async () => {
  const { FILES } = await account("paid");
  const first = FILES.put("a", "1");
  await expectRefused(() => FILES.put("a", "2"), /same object/);
  await Promise.all([first, FILES.put("b", "1")]);
  await advance(1);
  await FILES.put("a", "3");
});

test("an object stores 2,000,000 bytes under a key", async () => {
  await account("paid");
  await expectRefused(() => inMeter(({ kv }) => kv.put("big", { text: "x".repeat(2_000_000) })), /SQLITE_TOOBIG/);
});

test("an answer has to say how it may be cached", async () => {
  const { worker } = await account("paid");
  deployed.worker = { handler: { fetch: () => new Response("ok") } };
  await expectRefused(() => worker.fetch("/new"), /without Cache-Control/);
});

describe("a day of the Free plan", () => {
  const USES = [
    ["rowsRead", /daily row read/, ({ DB }) => DB.prepare("SELECT * FROM t").raw()],
    ["rowsWritten", /daily row write/, ({ run }) => run("INSERT INTO t VALUES (2)")],
    ["objectCalls", /volume of requests/, ({ METER }) => METER.getByName("any").add(NOTHING_SPENT)],
    ["objectWrites", /rows written in Durable/, () => inMeter(({ kv }) => kv.put("a", 1))],
    ["objectWrites", /rows written in Durable/, () => inMeter((storage) => storage.setAlarm(Date.now() + 1e9))],
  ];

  test.for(USES)("ends with its %s until midnight, and Paid has no such end", async ([kind, reason, use]) => {
    const bindings = await account("free");
    await bindings.run("CREATE TABLE t AS SELECT 1 AS a");
    cloud.today[kind] = PER_DAY[kind] - 1;
    await use(bindings);
    await expectRefused(() => use(bindings), reason);
    cloud.plan = "paid";
    await use(bindings);
    cloud.plan = "free";
    await advance(12 * HOUR);
    await use(bindings);
  });
});

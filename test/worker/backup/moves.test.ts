// @module-tag slow
// Every kind of source, moved between the stores.
import { env } from "cloudflare:workers";
import { brotliDecompressSync } from "node:zlib";
import { pick } from "es-toolkit";
import { afterEach, expect, test, vi } from "vitest";
import { defineConfig, evmEvents, index, table } from "../../../src/index.ts";
import { expectSeen, NO_AUDIT, recorder, sync, Token } from "../events/logs-support.ts";
import { erc20Abi, eventChain, SOURCE, TOKEN } from "../events/support.ts";
import { answersAt, interceptFetch, SCENARIOS, withUpstreamsGone } from "../stored/scenarios.ts";
import { loadStorage } from "../stored/storage.ts";
import { clock } from "../support/clock.ts";
import { advance, deploy } from "../support/deployment.ts";
import { duneNode } from "../support/dune.ts";
import { expectTruth, HOUR, indexer } from "../support/evm.ts";
import { deployExchange, expectEngineMirrored, expectLedgerMirrored } from "../support/exchange.ts";
import { countPruned, loggedEvents } from "../support/logs.ts";
import { deployLending, expectState } from "../support/stellar.ts";
import { backup, expectSameAnswers, moveAround, onD1, restore } from "./rig.ts";

afterEach(() => vi.restoreAllMocks());

const COMMON = ["/v1/coverage", "/v1/catalogue"];

test("a grid, with its files and Dune's state: nothing is read or sent again", async () => {
  const dune = await duneNode();
  const { worker, node, chain } = await indexer({ hours: 150, variables: { ...NO_AUDIT, ...dune.variables } });
  await worker.cycleUntilHealthy();
  const { variables } = worker;
  const routes = ["/v1/series/supply", "/v1/series/price?interval=1d", "/data/series.supply.json", "/health/chain"];
  const moved = await expectSameAnswers(worker, [...routes, ...COMMON]);

  await Promise.all([moved.redeploy(moved.config, variables), node.resetStats(), dune.resetStats()]);
  expect((await moved.cycle()).ok).toBe(true);
  expect((await dune.stats()).writes).toEqual([]);
  await advance(HOUR);
  expect((await moved.cycle()).ok).toBe(true);
  expect(await expectTruth(moved, chain)).toHaveLength(151);
  expect(await dune.rows()).toHaveLength(3 * 151);
  expect((await node.stats()).calls).toBeLessThan(15);
});

test("EVM events: extreme values, large rows and stored calls, and a rebuild that asks for nothing", async () => {
  const odd = table(
    "odd",
    (t) => ({
      key: t.bigint().primaryKey(),
      size: t.bigint(),
      text: t.text(),
      json: t.json(),
      real: t.real(),
      on: t.boolean(),
    }),
    (c) => [index().on(c.size)],
  );
  const on = {
    "Token:Transfer": async ({ event, context: { db, client } }) => {
      const number = event.block.number * 1_000n + BigInt(event.log.logIndex);
      const isRare = number % 97n === 0n;
      const read = { address: TOKEN, abi: erc20Abi, functionName: "totalSupply" };
      await db.insert(odd).values({
        key: number % 2n ? 2n ** 256n - number : number - 2n ** 255n,
        size: isRare ? await client.readContract(read) : null,
        text: `a\0b \ud800 \ufdd00041 \ufdd10041 '"\\ \u{1f600}`.repeat(isRare ? 8_000 : 1),
        json: { z: event.args.value, a: ["5n", "\0"] },
        real: Number(number) * 1e-300,
        on: isRare,
      });
    },
  };
  const chain = await eventChain({ history: { blocks: 300, transfers: 900 } });
  const worker = await chain.deploy(evmEvents({ ...SOURCE, contracts: { Token }, tables: { odd }, on }), NO_AUDIT);
  await worker.cycleUntilHealthy();
  const routes = ["/v1/tables/odd?limit=1000", "/v1/tables/odd?order=-size&limit=50", "/v1/tables/odd?key.lt=0"];
  const { items } = await worker.json(routes[0]);
  expect(items.filter((row) => row.size && row.text.length > 100_000).length).toBeGreaterThan(2);
  const moved = await expectSameAnswers(worker, [...routes, ...COMMON]);

  await moved.redeploy(moved.config, chain.variables);
  // The clock was turned back to compare answers, to before the restore wrote the archive's manifests.
  await advance(30);
  await chain.resetCalls();
  await moved.command({ name: "rebuild" });
  expect((await moved.json(routes[0])).items).toEqual(items);
  expect([await chain.calls("eth_getLogs"), await chain.calls("eth_call")]).toEqual([0, 0]);
});

test("a reorg after a move is undone from the undo log that came along", async () => {
  const chain = await eventChain();
  const worker = await chain.deploy(recorder(), NO_AUDIT);
  await sync(worker);
  await chain.mine({ blocks: 3, transfers: 9 });
  await sync(worker);
  const moved = await moveAround(worker, () => {});
  const kinds = new Set();
  moved.store.after = ({ writes }) => void writes.map(({ type }) => kinds.add(type));
  await chain.reorg(2, { blocks: 4, transfers: 5 });
  await sync(moved);
  await expectSeen(chain);
  expect(kinds).not.toContain("stage");
});

test("a rebuild into a table of another key and type is carried on", async () => {
  const source = (columns, row) => {
    const paid = table("paid", columns);
    const on = {
      "Token:Transfer": ({ event, context }) => context.db.insert(paid).values(row(event)).onConflictDoNothing(),
    };
    return defineConfig({ sources: [evmEvents({ ...SOURCE, contracts: { Token }, tables: { paid }, on })] });
  };
  const before = source(
    (t) => ({ to: t.hex().primaryKey(), value: t.integer(), gone: t.text().notNull() }),
    ({ args }) => ({ to: args.to, value: 1, gone: "x" }),
  );
  const after = source(
    (t) => ({ id: t.text().primaryKey(), to: t.hex().notNull(), value: t.bigint().notNull() }),
    ({ id, args }) => ({ id, to: args.to, value: args.value }),
  );
  const chain = await eventChain();
  const worker = await chain.deploy(before, NO_AUDIT);
  await sync(worker);
  await worker.redeploy(after);
  vi.spyOn(console, "error").mockReturnValue();
  worker.store.before = ({ writes }) => {
    if (writes.some(({ type }) => type === "swap")) throw new Error("The swap is held up.");
  };
  await sync(worker);
  const route = "/v1/tables/paid?limit=1000";
  expect((await worker.json(route)).freshness.rebuilding).toBe(true);

  const moved = await moveAround(worker, async (one) =>
    expect((await one.json(route)).freshness.rebuilding).toBe(true),
  );
  await sync(moved);
  const { items, freshness } = await moved.json(route);
  const values = (await chain.logs())
    .filter(({ address }) => address === TOKEN)
    .map(({ data }) => String(BigInt(data)));
  expect([items.map(({ value }) => value).sort(), freshness.rebuilding]).toEqual([values.sort(), undefined]);
});

test("lending", async () => {
  const { worker, node } = await deployLending();
  await worker.cycleUntilHealthy();
  const { variables } = worker;
  const moved = await expectSameAnswers(worker, [...SCENARIOS.lending.routes, ...SCENARIOS.lending.files, ...COMMON]);
  await moved.redeploy(moved.config, variables);
  await node.act("trade", 4);
  await moved.cycleUntilHealthy();
  await expectState(moved, node);
});

test("the exchange", async () => {
  const { worker, node } = await deployExchange({ spec: { accounts: 3 } });
  await node.act("trade", { records: 300 });
  await node.act("moveMoney", { events: 30 });
  await worker.cycleUntilHealthy();
  const { variables } = worker;
  const moved = await expectSameAnswers(worker, [...SCENARIOS.exchange.routes, ...COMMON]);
  await moved.redeploy(moved.config, variables);
  await node.act("trade", { records: 20 });
  await node.act("moveMoney", { events: 5 });
  await moved.cycleUntilHealthy();
  await expectEngineMirrored(moved, node);
  await expectLedgerMirrored(moved, node);
});

const subjects = Object.values(import.meta.glob("../streams/*.subject.ts", { eager: true }));

test.each(subjects.map((subject) => [subject.source, subject]))(
  "%s: pruned events come along, also into a deployment whose cron has run, and are rebuilt from",
  async (source, { start }) => {
    const { worker, produce, expectMirrored } = await start({ PRUNE_ABOVE_MB: "0" });
    await produce("little");
    await worker.cycle();
    await worker.post("/admin/pause", {});
    const events = await loggedEvents(worker, source);
    expect(await countPruned(worker, source)).toBeGreaterThan(10);
    const folder = await backup(worker);

    vi.spyOn(console, "error").mockReturnValue();
    interceptFetch();
    const moved = await deploy(onD1(worker.config), withUpstreamsGone(worker.variables));
    await moved.cycle();
    await advance(2);
    await restore(moved, folder);
    const again = await backup(moved);
    await restore(await deploy(worker.config, moved.variables), again);
    expect(await loggedEvents(worker, source)).toEqual(events);

    await advance(2);
    await worker.redeploy(worker.config);
    await worker.command({ name: "rebuild" }, source);
    await expectMirrored();
  },
);

const recordings = Object.entries(
  import.meta.glob("../stored/1/*.base64", { eager: true, query: "?raw", import: "default" }),
);

async function openRecorded(name, config) {
  const [, packed] = recordings.find(([path]) => path.includes(`/${name}.`));
  const state = JSON.parse(brotliDecompressSync(Buffer.from(packed, "base64"))).atRest[0];
  clock.set(new Date(state.atMs).toISOString());
  vi.spyOn(console, "error").mockReturnValue();
  interceptFetch(await duneNode());
  const worker = await deploy(onD1(config), state.variables);
  await loadStorage(state.storage);
  await worker.kill();
  return { worker, state };
}

test.each(Object.keys(SCENARIOS))("what the release stored: %s", async (name) => {
  const { config, routes, files = [] } = SCENARIOS[name];
  const { worker, state } = await openRecorded(name, config());
  // The backup is the first request that this database gets from today's code.
  const folder = await backup(worker);
  const asked = [...routes, ...files];
  const before = await answersAt(worker, asked, state.atMs);
  expect(before).toMatchObject(pick(state.answers, asked));
  const keys = async () => (await env.FILES.list()).objects.map(({ key }) => key);
  const objects = await keys();

  const moved = await deploy(config(), state.variables);
  await restore(moved, folder);
  expect(await keys()).toEqual(expect.arrayContaining(objects));
  expect(await answersAt(moved, asked, state.atMs)).toEqual(before);
});

test.each(["lending", "exchange", "grid"])(
  "what the release stored of a source that has left the config: %s",
  async (name) => {
    const other = defineConfig({ sources: [recorder()] });
    const { worker, state } = await openRecorded(name, other);
    const folder = await backup(worker);
    const moved = await deploy(other, state.variables);
    await restore(moved, folder);
    const { config, routes } = SCENARIOS[name];
    await moved.redeploy(config());
    expect(await answersAt(moved, routes, state.atMs)).toMatchObject(pick(state.answers, routes));
  },
);

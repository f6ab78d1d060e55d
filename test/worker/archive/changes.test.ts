import { expect, test } from "vitest";
import { evmEvents, factory, table } from "../../../src/index.ts";
import { expectSeen, isTransfer, NO_AUDIT, recorder, sync, Token } from "../events/logs-support.ts";
import { eventChain, FACTORY, pairAbi, pairCreated, SOURCE, START } from "../events/support.ts";
import { allItems } from "../events/tables-support.ts";
import { seconds } from "../support/clock.ts";
import { archive, archived, listing } from "./support.ts";

async function archivedChain(source = recorder(), options = {}) {
  const chain = await eventChain({ history: { blocks: 300, transfers: 150, pools: 2, swaps: 60 }, ...options });
  const worker = await chain.deploy(source, NO_AUDIT);
  await archive(worker);
  return { chain, worker };
}

test("the archive does not claim what became final after its source had archived", async () => {
  const { chain, worker } = await archivedChain();
  await chain.mine({ blocks: 100, transfers: 50 });
  await worker.command({ name: "audit" });
  await worker.cycle({ steps: ["archive"] });
  const through = seconds((await listing(worker)).freshness.through);
  const claimed = (await chain.logs()).filter((log) => isTransfer(log) && log.timestamp <= through);
  expect(claimed.length).toBeGreaterThan(100);
  expect((await archived(worker, "events_logs")).length).toBeGreaterThanOrEqual(claimed.length);
});

test("the archive is not complete from a deep reorg until its files have been replaced", async () => {
  const { chain, worker } = await archivedChain();
  await chain.reorg(150, { blocks: 151, transfers: 20 });
  worker.r2.before = (method, key) => method === "put" && key.includes("events_logs") && Promise.reject(new Error());
  await sync(worker);
  await expectSeen(chain);
  expect((await listing(worker)).freshness).toMatchObject({ complete: false, rebuilding: true });
  worker.r2.before = null;
  await archive(worker);
  expect((await listing(worker)).freshness).toMatchObject({ complete: true, stale: false });
});

test("a database that is restored to before a repair of pruned logs has its tables rebuilt", async () => {
  const tally = table("tally", (t) => ({ id: t.integer().primaryKey(), count: t.integer().notNull() }));
  const count = ({ context: { db } }) =>
    db
      .insert(tally)
      .values({ id: 1, count: 1 })
      .onConflictDoUpdate((row) => ({ count: row.count + 1 }));
  const source = evmEvents({ ...SOURCE, contracts: { Token }, tables: { tally }, on: { "Token:Transfer": count } });
  const { chain, worker } = await archivedChain(source, { nodes: [{ missingLogs: [{ block: START + 40 }] }] });
  const counted = async () => (await allItems(worker, "/v1/tables/tally"))[0].count;
  expect(await counted()).toBe(149);
  const restore = await worker.backUp();
  await chain.node.set({ missingLogs: null });
  await worker.command({ name: "audit" });
  expect(await counted()).toBe(150);
  await restore();
  await archive(worker);
  expect(await counted()).toBe(150);
});

test("a database that is restored to before a deep reorg finds the children of the new branch", async () => {
  const Pair = { abi: pairAbi, address: factory({ address: FACTORY, event: pairCreated, parameter: "pair" }) };
  const { chain, worker } = await archivedChain(recorder({ Pair: { ...Pair, startBlock: START } }, ["Pair:Swap"]));
  const restore = await worker.backUp();
  await chain.reorg(200, { blocks: 50, pools: 3, swaps: 20 }, { blocks: 151, swaps: 60 });
  await archive(worker);
  const swaps = await allItems(worker, "/v1/tables/seen");
  await restore();
  await archive(worker);
  expect(await allItems(worker, "/v1/tables/seen")).toEqual(swaps);
});

const note = table("note", (t) => ({ id: t.text().primaryKey() }));
const numbered = table("numbered", (t) => ({ block: t.integer().primaryKey() }));

const noting = (onTransfer) =>
  evmEvents({
    ...SOURCE,
    contracts: { Token },
    tables: { note, numbered },
    on: { "Token:Transfer": onTransfer },
    retain: { note: "1m", numbered: "1m" },
  });

test("a plain insert meets the key of a pruned row as it would without retain", async () => {
  const source = noting(async ({ event, context: { db } }) => {
    try {
      await db.insert(note).values({ id: event.args.to });
    } catch {}
  });
  const { chain, worker } = await archivedChain(source);
  await chain.mine({ blocks: 20, transfers: 20 }, { blocks: 100 });
  await archive(worker);
  const ids = (await archived(worker, "note")).map(({ id }) => id);
  expect(ids).toEqual([...new Set(ids)]);
});

test("keys that no pruned row can have leave retain in force, also in a rebuild", async () => {
  const source = noting(async ({ event: { block, log }, context: { db } }) => {
    await db.insert(note).values({ id: `${block.number}-${log.logIndex}` });
    await db
      .insert(numbered)
      .values({ block: Number(block.number) })
      .onConflictDoNothing();
  });
  const { chain, worker } = await archivedChain(source);
  await chain.mine({ blocks: 20, transfers: 20 }, { blocks: 100 });
  await archive(worker);
  await worker.command({ name: "rebuild" });
  for (const name of ["note", "numbered"]) expect(await allItems(worker, `/v1/tables/${name}`), name).toEqual([]);
});

import { env } from "cloudflare:workers";
import { describe, expect, test } from "vitest";
import { defineConfig, evmEvents, index, reconcile, table } from "../../../src/index.ts";
import { isTransfer, NO_AUDIT, Token } from "../events/logs-support.ts";
import { eventChain, SOURCE } from "../events/support.ts";
import { allItems } from "../events/tables-support.ts";
import { archive, archived, listing, urlsOf } from "./support.ts";

const transfer = table(
  "transfer",
  (t) => ({ id: t.text().primaryKey(), blockNumber: t.bigint().notNull(), amount: t.bigint().notNull() }),
  (c) => [index().on(c.blockNumber)],
);
const firstSeen = table("firstSeen", (t) => ({ address: t.hex().primaryKey(), block: t.integer().notNull() }));
const account = table("account", (t) => ({ address: t.hex().primaryKey(), received: t.bigint().notNull() }));

async function record({ event: { id, block, args }, context: { db } }) {
  await db.insert(transfer).values({ id, blockNumber: block.number, amount: args.value }).onConflictDoNothing();
  if (!(await db.find(firstSeen, { address: args.to }))) {
    await db.insert(firstSeen).values({ address: args.to, block: Number(block.number) });
  }
  await db
    .insert(account)
    .values({ address: args.to, received: args.value })
    .onConflictDoUpdate((row) => ({ received: row.received + args.value }));
}

const automatic = (more = {}) => evmEvents({ ...SOURCE, contracts: { Token }, ...more });
const handled = (more = {}) =>
  automatic({ tables: { transfer, firstSeen, account }, on: { "Token:Transfer": record }, ...more });

/** An hour to a block, so that the history spans two months. */
async function archivedChain(source, history = { blocks: 600, transfers: 150 }) {
  const chain = await eventChain({ history, blockMs: 3_600_000 });
  const worker = await chain.deploy(source, NO_AUDIT);
  await archive(worker);
  return { chain, worker };
}

const redeploy = async (worker, source) => {
  await worker.redeploy(defineConfig({ sources: [source] }));
  await archive(worker);
};

const transfers = async (chain, range = {}) =>
  (await chain.logs(range)).filter(isTransfer).map(({ block, data }) => [block, String(BigInt(data))]);

const KINDS = [
  {
    name: "transfer",
    source: handled,
    block: "blockNumber",
    toPair: (row) => [Number(row.block_number ?? row.blockNumber), row.amount],
  },
  { name: "token_transfer", source: automatic, block: "block", toPair: (row) => [Number(row.block), row.value] },
];

describe.each(KINDS)("$name", ({ name, source, block, toPair }) => {
  async function expectFinalRows(worker, chain) {
    const expected = await transfers(chain, { to: (await chain.head()) - 80 });
    expect(expected.length).toBeGreaterThan(50);
    expect((await archived(worker, name)).map(toPair)).toEqual(expected);
  }
  const storedRows = async (worker) => (await allItems(worker, `/v1/tables/${name}`)).map(toPair);

  test("holds the final rows, through reorgs of any depth", async () => {
    const { chain, worker } = await archivedChain(source());
    await expectFinalRows(worker, chain);
    const [november] = await urlsOf(worker, name);
    await chain.reorg(30, { blocks: 120, transfers: 40 });
    await archive(worker);
    await expectFinalRows(worker, chain);
    await chain.reorg(150, { blocks: 151, transfers: 7 });
    await archive(worker);
    await expectFinalRows(worker, chain);
    expect(await urlsOf(worker, name)).toContain(november);
    expect((await listing(worker)).freshness).toMatchObject({ stale: false, complete: true });
  });

  test("comes right after a restore, the loss of a file and a rename", { tags: "slow" }, async () => {
    const { chain, worker } = await archivedChain(source());
    const restore = await worker.backUp();
    await chain.mine({ blocks: 100, transfers: 20 });
    await archive(worker);
    await worker.command({ name: "rebuild" });
    await restore();
    await archive(worker);
    await expectFinalRows(worker, chain);

    await env.FILES.delete((await urlsOf(worker, name))[0].slice(1));
    await archive(worker);
    await expectFinalRows(worker, chain);

    await redeploy(worker, source({ id: "renamed", formerId: SOURCE.id }));
    await expectFinalRows(worker, chain);
    expect(new Set((await archived(worker, name)).map((row) => row.source))).toEqual(new Set(["renamed"]));
  });

  test("with retain, old rows leave the store, and an answer that reaches them says so", async () => {
    const { chain, worker } = await archivedChain(source({ retain: { [name]: "10d" } }));
    const first = (await chain.head()) - 240;
    const kept = await transfers(chain, { from: first });
    expect(await storedRows(worker)).toEqual(kept);
    await expectFinalRows(worker, chain);

    const path = `/v1/tables/${name}`;
    for (const query of ["", `?${block}.gte=1000`, `?order=-${block}&limit=1000`]) {
      expect(await worker.json(path + query), query).toMatchObject({
        archived: [{ table: name, manifest: "/archive/manifest.json" }],
        freshness: { complete: false },
      });
    }
    expect((await worker.fetch(`${path}?format=csv`)).headers.get("Tidemark-Archived")).toBe(name);
    for (const query of [`?${block}.gte=${first}`, `?order=-${block}&limit=5`]) {
      const { archived, freshness } = await worker.json(path + query);
      expect([archived, freshness.complete], query).toEqual([undefined, true]);
    }

    await worker.command({ name: "rebuild" });
    expect(await storedRows(worker)).toEqual(kept);
    await expectFinalRows(worker, chain);
    await redeploy(worker, source());
    expect(await storedRows(worker)).toEqual(await transfers(chain));
    expect((await worker.json(path)).archived).toBeUndefined();
  });

  test("a longer retain brings back the rows that it now covers", async () => {
    const { chain, worker } = await archivedChain(source({ retain: { [name]: "5d" } }));
    const head = await chain.head();
    expect(await storedRows(worker)).toEqual(await transfers(chain, { from: head - 120 }));
    await redeploy(worker, source({ retain: { [name]: "10d" } }));
    expect(await storedRows(worker)).toEqual(await transfers(chain, { from: head - 240 }));
  });

  test("with retain, a rebuild of several steps prunes before it ends", { tags: "slow" }, async () => {
    const { chain, worker } = await archivedChain(source({ retain: { [name]: "10d" } }));
    const kept = await storedRows(worker);
    const atSwaps = [];
    worker.store.before = async ({ writes }) => {
      if (!writes.some(({ type }) => type === "swap")) return;
      const [{ state }] = await worker.query("SELECT state FROM tidemark_progress WHERE source = ?", SOURCE.id);
      const isPruned = JSON.parse(state).appendOnly.staged.tables[name]?.pruned !== undefined;
      atSwaps.push({ isPruned, complete: (await listing(worker)).freshness.complete });
      if (atSwaps.length === 1) throw new Error("Network connection lost.");
    };
    await worker.command({ name: "rebuild" });
    await worker.cycleUntilHealthy();
    expect(atSwaps.at(-1)).toEqual({ isPruned: true, complete: false });
    expect(await storedRows(worker)).toEqual(kept);
    await expectFinalRows(worker, chain);
    expect((await listing(worker)).freshness.complete).toBe(true);
  });
});

test("a table leaves the archive once a handler updates it, and no list of insertions is left behind", async () => {
  const { chain, worker } = await archivedChain(handled(), [{ blocks: 10, transfers: 3 }, { blocks: 100 }]);
  expect(await archived(worker, "account")).toHaveLength(3);
  await chain.mine({ transfers: 60 });
  await archive(worker);
  expect(Object.keys((await listing(worker)).tables).sort()).toEqual(["events_logs", "firstSeen", "transfer"]);
  await chain.mine({ blocks: 100 });
  await archive(worker);
  expect(await archived(worker, "transfer")).toHaveLength(63);
  expect(await worker.query("SELECT table_name FROM tidemark_insertions WHERE count > 0")).toEqual([]);
});

test("a handler that looks for a row that has left the store gets it back", async () => {
  const history = [{ blocks: 100, transfers: 60 }, { blocks: 400 }];
  const { chain, worker } = await archivedChain(handled({ retain: { firstSeen: "1d", transfer: "1d" } }), history);
  const before = (await archived(worker, "firstSeen")).map(({ address, block }) => ({ address, block: Number(block) }));
  expect(await allItems(worker, "/v1/tables/firstSeen")).toEqual([]);
  await chain.mine({ transfers: 20 });
  await archive(worker);
  expect(await allItems(worker, "/v1/tables/firstSeen")).toEqual(expect.arrayContaining(before));
  expect(await allItems(worker, "/v1/tables/transfer")).toHaveLength(20);
});

test("retain is refused for an unknown table, and for one that reconcile checks", () => {
  expect(() => handled({ retain: { transfers: "1d" } })).toThrow(/retain names transfers.*transfer\b/);
  expect(() => handled({ retain: "1d" })).toThrow("a duration for each table");
  const checks = [reconcile(transfer, () => undefined)];
  expect(() => handled({ retain: { transfer: "1d" }, checks })).toThrow("Leave out one of the two");
});

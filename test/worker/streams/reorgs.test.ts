// Rollback and coverage for each filter, on a chain that lives in the test and is read by a driver of a few lines.
import { blob, integer, primaryKey, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { describe, expect, test } from "vitest";
import { defineConfig } from "../../../src/index.ts";
import { defineStream, HistoryGoneError, nowSeconds } from "../../../src/kit.ts";
import { rowFormat } from "../../../src/store/archive/row-format.ts";
import { openDatabase } from "../../../src/store/database.ts";
import { loadProgress } from "../../../src/store/progress.ts";
import { segmentLog } from "../../../src/sync/stream/segment-log.ts";
import { testStore } from "../support/database.ts";
import { deploy } from "../support/deployment.ts";
import { archivedRows, loggedEvents } from "../support/logs.ts";

const transfers = sqliteTable("transfers", {
  key: integer().primaryKey(),
  block: integer().notNull(),
  hash: text().notNull(),
  place: integer().notNull(),
  token: text().notNull(),
  holder: text().notNull(),
  amount: integer().notNull(),
});

const balances = sqliteTable(
  "balances",
  {
    token: text().notNull(),
    holder: text().notNull(),
    amount: blob({ mode: "bigint" }).notNull(),
    note: text({ mode: "json" }),
  },
  ({ token, holder }) => [primaryKey({ columns: [token, holder] })],
);

const FINAL_AFTER = 6;
const BLOCKS_PER_PAGE = 3;

const FIELDS = { position: "block", keysPerPosition: 10, hash: "hash", filter: "token", order: "place" };

const LOGS = {
  rows: { ...FIELDS, table: transfers },
  "pruned rows": { ...FIELDS, table: transfers },
  segments: segmentLog(FIELDS, { ...rowFormat(transfers), time: () => null }),
};

class Chain {
  blocks = [{ hash: "genesis", transfers: [] }];
  /** The oldest block that is still served. */
  oldest = 1;
  requests = [];
  #serial = 0;

  /** Every fourth block is empty. Amounts of one holder can add up to nothing, which deletes the row. */
  mine(count) {
    for (let mined = 0; mined < count; mined++) {
      const serial = ++this.#serial;
      const places = Array.from({ length: serial % 4 }, (_, place) => place);
      const transfers = places.map((place) => ({
        place,
        token: "AB"[(serial + place) % 2],
        holder: `h${(serial * 7 + place) % 3}`,
        amount: serial % 3 === 0 ? -1 : 1,
      }));
      this.blocks.push({ hash: `hash-${serial}`, transfers });
    }
  }

  reorg(depth, length) {
    this.blocks.splice(-depth);
    this.ancestor = this.blocks.length - 1;
    this.mine(length);
  }

  eventsIn(from, to, tokens) {
    return this.blocks
      .flatMap(({ hash, transfers }, block) => transfers.map((transfer) => ({ ...transfer, block, hash })))
      .filter(({ block, token }) => block >= from && block <= to && tokens.includes(token));
  }

  async read({ after, hash, filters }) {
    if (hash !== null && this.blocks[after]?.hash !== hash) return { ancestor: this.ancestor };
    if (after + 1 < this.oldest) throw new HistoryGoneError(`Blocks before ${this.oldest} are gone.`, this.oldest);
    const head = this.blocks.length - 1;
    const cursor = Math.min(head, after + BLOCKS_PER_PAGE);
    if (cursor > after) this.requests.push({ after, filters });
    const events = this.eventsIn(after + 1, cursor, filters);
    return {
      events,
      cursor,
      hash: this.blocks[cursor].hash,
      head,
      finalized: head - FINAL_AFTER,
      liveAt: nowSeconds(),
    };
  }
}

async function project(events, rows) {
  const table = rows.table(balances);
  for (const event of events) table.want({ token: event.token, holder: event.holder });
  await rows.load();
  for (const { token, holder, amount, block } of events) {
    const before = table.get({ token, holder });
    const after = { amount: (before?.amount ?? 0n) + BigInt(amount), note: { block } };
    if (after.amount === 0n) table.delete({ token, holder });
    else if (before) table.update(before, after);
    else table.put({ token, holder, ...after });
  }
}

const configFor = (chain, filters = ["A", "B"], start = 1) =>
  defineConfig({
    sources: [
      defineStream({
        id: "chain",
        identity: "test",
        endpointVariables: [],
        unit: "block",
        start,
        filters,
        reorgs: true,
        log: chain.log,
        projection: {
          version: 1,
          tables: [balances],
          project:
            chain.project ??
            ((events, rows) =>
              project(
                events.filter(({ token }) => filters.includes(token)),
                rows,
              )),
        },
        open: () => chain,
      }),
    ],
  });

const sync = (worker) => worker.cycle({ steps: ["index"] });
const db = () => openDatabase(testStore());

async function synced(kind, blocks, filters, start) {
  const chain = new Chain();
  chain.log = LOGS[kind];
  chain.mine(blocks);
  const variables = { AUDIT_POINTS: "0", ...(kind === "pruned rows" && { PRUNE_ABOVE_MB: "0" }) };
  const worker = await deploy(configFor(chain, filters, start), variables);
  await sync(worker);
  return { chain, worker };
}

/** The log and the balances equal a plain replay of the chain as it is now. */
async function expectMirrored(worker, chain, { logged = ["A", "B"], projected = logged, from = 1 } = {}) {
  const events = await loggedEvents(worker);
  expect(events.map(({ key, ...event }) => event)).toEqual(chain.eventsIn(from, Infinity, logged));
  const final = events.filter(({ block }) => block < chain.blocks.length - FINAL_AFTER);
  const archived = (await archivedRows(worker)).map(({ key, hash }) => [Number(key), hash]);
  expect(archived).toEqual(final.map(({ key, hash }) => [key, hash]));

  const expected = new Map();
  for (const { token, holder, amount, block } of chain.eventsIn(from, Infinity, projected)) {
    const total = (expected.get(token + holder)?.amount ?? 0n) + BigInt(amount);
    expected.set(token + holder, { token, holder, amount: total, note: { block } });
  }
  const stored = await db().select().from(balances);
  expect(new Set(stored)).toEqual(new Set([...expected.values()].filter(({ amount }) => amount !== 0n)));
  expect(await worker.health()).toMatchObject({ status: 200, cursor: chain.blocks.length - 1 });
}

async function counter(worker, name) {
  const metrics = await (await worker.fetch("/metrics")).text();
  return Number(new RegExp(`^tidemark_${name}_total\\S* (\\d+)`, "m").exec(metrics)?.[1] ?? 0);
}

describe.each(Object.keys(LOGS))("with a log of %s", (kind) => {
  test("reorgs of every depth above the final block are undone without a rebuild", async () => {
    const { chain, worker } = await synced(kind, 20);
    for (let depth = 1; depth <= FINAL_AFTER; depth++) {
      chain.reorg(depth, depth + (depth % 2));
      await sync(worker);
      await expectMirrored(worker, chain);
    }
    expect([await counter(worker, "reorgs"), await counter(worker, "rebuilds")]).toEqual([FINAL_AFTER, 0]);
    const [{ oldest }] = await worker.query("SELECT min(cursor) AS oldest FROM tidemark_undo");
    expect(oldest).toBeGreaterThan(chain.blocks.length - 1 - FINAL_AFTER);
  });

  test("a reorg just after a rebuild is undone without another", async () => {
    const { chain, worker } = await synced(kind, 20);
    for (const depth of [1, FINAL_AFTER]) {
      await worker.command({ name: "rebuild" });
      chain.reorg(depth, depth + 3);
      await sync(worker);
      await expectMirrored(worker, chain);
    }
    expect([await counter(worker, "reorgs"), await counter(worker, "rebuilds")]).toEqual([2, 2]);
  });

  test("a reorg below the final block is repaired from the stored events", async () => {
    const { chain, worker } = await synced(kind, 30);
    chain.reorg(18, 20);
    chain.requests = [];
    await sync(worker);
    await expectMirrored(worker, chain);
    expect(chain.requests[0].after).toBeGreaterThanOrEqual(chain.ancestor - 1);
    expect(await counter(worker, "rebuilds")).toBe(1);
  });

  test("an added filter reads only its own history, and a removed one keeps its events", async () => {
    const { chain, worker } = await synced(kind, 12, ["A"]);
    chain.requests = [];
    await worker.redeploy(configFor(chain, ["A", "B"]));
    expect(await worker.health()).toMatchObject({ status: 503, missing: 12 });
    await sync(worker);
    await expectMirrored(worker, chain);
    expect(new Set(chain.requests.map(({ filters }) => filters.join()))).toEqual(new Set(["B"]));

    await worker.redeploy(configFor(chain, ["B"]));
    await sync(worker);
    await expectMirrored(worker, chain, { projected: ["B"] });

    chain.mine(3);
    await sync(worker);
    chain.requests = [];
    await worker.redeploy(configFor(chain, ["A", "B"]));
    await sync(worker);
    await expectMirrored(worker, chain);
    expect(chain.requests).toEqual([{ after: 12, filters: ["A"] }]);
  });

  test("history that is gone never stops new blocks, and is missing until it is read or given up on", async () => {
    const { chain, worker } = await synced(kind, 12, undefined, 9);
    chain.oldest = 5;
    chain.mine(2);
    await worker.redeploy(configFor(chain));
    await sync(worker);
    const reason = expect.stringContaining("Blocks before 5 are gone");
    expect(await worker.health()).toMatchObject({ status: 503, cursor: 14, missing: 4, reason });

    await worker.command({ name: "accept", range: [1, 5], reason: "pruned" });
    await expectMirrored(worker, chain, { from: 5 });

    chain.oldest = 1;
    await worker.command({ name: "unaccept", range: [1, 5] });
    await expectMirrored(worker, chain);
  });
});

test("the feed refuses a cursor from the branch that was left", async () => {
  const { chain, worker } = await synced("rows", 10);
  const { feed } = worker.config.sources[0];
  const stored = async () => ({ db: db(), ...(await loadProgress(db(), "chain")) });
  const [first] = await feed.after(await stored(), "0", 1);
  const last = await feed.end(await stored());

  chain.reorg(2, 4);
  await sync(worker);
  expect(await feed.after(await stored(), last, 100)).toBeNull();
  expect(await feed.after(await stored(), first.cursor, 100)).toHaveLength(
    chain.eventsIn(1, 99, ["A", "B"]).length - 1,
  );
});

test("a dropped filter leaves the archive too", async () => {
  const { chain, worker } = await synced("pruned rows", 30);
  await worker.redeploy(configFor(chain, ["B"]));
  await worker.command({ name: "drop", filters: ["A"] });
  await expectMirrored(worker, chain, { logged: ["B"] });
});

test("a projection that stops at the end of its budget carries on in the next commit", async () => {
  const { chain, worker } = await synced("rows", 0);
  chain.project = async (events, rows) => {
    const firstBlock = events.filter(({ block }) => block === events[0].block);
    await project(firstBlock, rows);
    return firstBlock.length;
  };
  await worker.redeploy(configFor(chain));
  chain.mine(9);
  await sync(worker);
  await expectMirrored(worker, chain);
  await worker.command({ name: "rebuild" });
  await expectMirrored(worker, chain);
});

const storedState = async () => (await loadProgress(db(), "chain")).state;

/** Fails each commit that comes after the stored state has first passed the check. */
function stopOnce(worker, check) {
  worker.store.before = async ({ source }) => {
    if (source && check(await storedState())) throw new Error("Network connection lost.");
  };
}

test("tables that lack a filter's events are not complete, though the log has them all", async () => {
  const { chain, worker } = await synced("rows", 12);
  await worker.redeploy(configFor(chain, ["B"]));
  await sync(worker);
  await worker.redeploy(configFor(chain));
  expect(await worker.health()).toMatchObject({ status: 503, missing: 0 });
  await sync(worker);
  await expectMirrored(worker, chain);
});

test("a reorg takes back what a rebuild has staged of the branch that was left", async () => {
  const { chain, worker } = await synced("rows", 12, undefined, 5);
  chain.oldest = 5;
  await worker.redeploy(configFor(chain));
  await sync(worker);
  chain.mine(3);
  await sync(worker);
  stopOnce(worker, ({ rebuild }) => rebuild?.checkpoint.cursor === 15);
  await worker.command({ name: "rebuild" });

  // After any command the missing blocks are tried again before the rebuild goes on, and the head is read first.
  await worker.kill();
  chain.reorg(2, 3);
  worker.store.before = null;
  await worker.command({ name: "audit" });
  await worker.command({ name: "accept", range: [1, 5], reason: "pruned" });
  await sync(worker);
  await expectMirrored(worker, chain, { from: 5 });
});

test("a reorg takes back the mismatches of the branch that was left", async () => {
  const { chain, worker } = await synced("rows", 10);
  await worker.query("UPDATE transfers SET hash = 'edited' WHERE block = 10");
  await worker.command({ name: "audit" });
  expect(await worker.health()).toMatchObject({ state: "mismatch" });
  chain.reorg(2, 3);
  await sync(worker);
  await expectMirrored(worker, chain);
});

describe("an audit that is under way", () => {
  async function auditing(damage) {
    const { chain, worker } = await synced("rows", 30);
    await worker.query(`UPDATE transfers SET hash = 'edited' WHERE ${damage}`);
    stopOnce(worker, ({ audits, rebuild }) => audits[0]?.found && !rebuild);
    await worker.command({ name: "audit", range: [1, 31] });
    return { chain, worker };
  }

  test("fails health with its first mismatch", async () => {
    const { worker } = await auditing("block = 2");
    expect(await worker.health()).toMatchObject({ status: 503, state: "mismatch" });
  });

  test("does not report again what a reread has repaired meanwhile", async () => {
    const { worker } = await auditing("block = 2");
    await worker.kill();
    worker.store.before = null;
    await worker.command({ name: "reread", range: [2, 3] });
    expect(await worker.health()).toMatchObject({ status: 200 });
  });

  test.each([2, 29])("finds the mismatch in block %i, though a rebuild comes between", async (block) => {
    const { worker } = await auditing(`block = ${block}`);
    worker.store.before = ({ writes }) => {
      const [{ state }] = writes[0].rows;
      if (state?.rebuild) worker.store.before = null;
      else throw new Error("Network connection lost.");
    };
    await worker.command({ name: "rebuild" });
    expect(await worker.health()).toMatchObject({ status: 503, reason: expect.stringContaining(`block ${block}:`) });
  });
});

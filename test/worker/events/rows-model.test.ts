// Random writes, commits, evictions and reorgs leave a table as a plain map of the surviving blocks would be.
import * as fc from "fast-check";
import { parseAbi } from "viem";
import { expect, test } from "vitest";
import { evmEvents, primaryKey, table } from "../../../src/index.ts";
import { NO_AUDIT, rowsOf, sync, Token } from "./logs-support.ts";
import { eventChain, logOf, SOURCE, TOKEN } from "./support.ts";

const abi = parseAbi(["event Write(string kind, int256 pool, string owner, int256 amount)"]);

const position = table(
  "position",
  (t) => ({ pool: t.bigint(), owner: t.text(), total: t.bigint().notNull(), amounts: t.json() }),
  (c) => [primaryKey({ columns: [c.pool, c.owner] })],
);

const created = ({ pool, owner, amount }) => ({ pool, owner, total: amount, amounts: null });
const added = (row, { amount }) => ({ total: row.total + amount, amounts: [...(row.amounts ?? []), amount] });

/** What each kind of write does in a handler, and what it makes of the row before it. */
const KINDS = {
  add: {
    handle: (db, write) =>
      db
        .insert(position)
        .values(created(write))
        .onConflictDoUpdate((row) => added(row, write)),
    model: (row, write) => (row ? { ...row, ...added(row, write) } : created(write)),
  },
  create: {
    handle: (db, write) => db.insert(position).values(created(write)).onConflictDoNothing(),
    model: (row, write) => row ?? created(write),
  },
  set: {
    handle: async (db, write) =>
      (await db.find(position, write)) && db.update(position, write).set({ total: write.amount }),
    model: (row, write) => row && { ...row, total: write.amount },
  },
  delete: { handle: (db, write) => db.delete(position, write), model: () => undefined },
};

const keyOf = ({ pool, owner }) => `${pool} ${owner}`;

function expectedRows(blocks) {
  const rows = new Map();
  for (const write of blocks.flat()) {
    const row = KINDS[write.kind].model(rows.get(keyOf(write)), write);
    if (row) rows.set(keyOf(write), row);
    else rows.delete(keyOf(write));
  }
  return rows;
}

const write = fc.record({
  kind: fc.constantFrom(...Object.keys(KINDS)),
  pool: fc.constantFrom(-1n, 2n ** 70n),
  owner: fc.constantFrom("", "a\0", '","'),
  amount: fc.bigInt(-(2n ** 100n), 2n ** 100n),
});

const step = fc.record({
  abandoned: fc.constantFrom(0, 0, 1, 2, 4),
  /** Blocks that are mined besides those that replace the abandoned ones. */
  further: fc.integer({ min: 0, max: 2 }),
  blocks: fc.array(fc.array(write, { maxLength: 5 }), { minLength: 6, maxLength: 6 }),
  isEvicted: fc.constantFrom(false, false, true),
});

const asStretch = (writes) => ({
  transactions: writes.map(({ kind, pool, owner, amount }) => ({
    logs: [logOf(TOKEN, abi[0], [kind, pool, owner, amount])],
  })),
});

async function check(seed, length) {
  const chain = await eventChain({ history: { blocks: 5 } });
  const on = { "Book:Write": ({ event, context }) => KINDS[event.args.kind].handle(context.db, event.args) };
  const source = evmEvents({ ...SOURCE, contracts: { Book: { ...Token, abi } }, tables: { position }, on });
  const worker = await chain.deploy(source, NO_AUDIT);
  const blocks = [];
  for (const { abandoned, further, isEvicted, blocks: drawn } of await fc.sample(step, { seed, numRuns: length })) {
    const depth = Math.min(abandoned, blocks.length);
    const mined = drawn.slice(0, depth + further || 1);
    blocks.splice(blocks.length - depth, depth, ...mined);
    await (depth > 0 ? chain.reorg(depth, ...mined.map(asStretch)) : chain.mine(...mined.map(asStretch)));
    if (isEvicted) await worker.kill();
    await sync(worker);
    expect(new Map((await rowsOf(position)).map((row) => [keyOf(row), row]))).toEqual(expectedRows(blocks));
  }
  const metrics = await (await worker.fetch("/metrics")).text();
  expect(metrics).toMatch(/^tidemark_reorgs_total\S* [1-9]/m);
  expect(metrics).not.toMatch(/^tidemark_rebuilds_total\S* [1-9]/m);
}

test("a table equals a plain map through reorgs", () => check(1, 8));
test.each([2, 3])("and through many, from seed %i", { tags: "slow" }, (seed) => check(seed, 40));

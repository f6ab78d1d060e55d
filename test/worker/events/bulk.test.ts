// Histories of several pages, where handlers run while the last page commits, and most keys are not looked up.
import { expect, test } from "vitest";
import { evmEvents, factory, table } from "../../../src/index.ts";
import { StoreError } from "../../../src/store/errors.ts";
import { erc20Abi, eventChain, FACTORY, pairAbi, pairCreated, SOURCE, START, TOKEN, ZERO_ADDRESS } from "./support.ts";

const TRANSFERS = 9_000;
const history = [
  { blocks: TRANSFERS, transfers: TRANSFERS, holders: 3_000 },
  { blocks: 100, transfers: 1 },
];
const QUIET = { AUDIT_POINTS: "0" };

const account = table("account", (t) => ({ id: t.hex().primaryKey(), balance: t.bigint().notNull() }));
const seen = table("seen", (t) => ({ id: t.text().primaryKey(), more: t.json() }));

const source = (idOf = ({ id }) => id) =>
  evmEvents({
    ...SOURCE,
    contracts: { Token: { abi: erc20Abi, address: TOKEN, startBlock: START } },
    tables: { account, seen },
    on: {
      async "Token:Transfer"({ event, context: { db } }) {
        const { from, to, value } = event.args;
        const add = (id, change) =>
          db
            .insert(account)
            .values({ id, balance: change })
            .onConflictDoUpdate((row) => ({ balance: row.balance + change }));
        await add(from, -value);
        await add(to, value);
        await db.insert(seen).values({ id: idOf(event) });
      },
    },
  });

async function expectTables(worker, chain) {
  const rows = await worker.query("SELECT id, balance FROM account WHERE id <> ?", ZERO_ADDRESS);
  expect(Object.fromEntries(rows.map(({ id, balance }) => [id, balance.trim()]))).toEqual(await chain.balances());
  expect(await worker.query("SELECT count(*) AS rows FROM seen")).toEqual([{ rows: TRANSFERS + 1 }]);
}

const isLargeCommit = ({ writes }) => writes.some(({ rows }) => rows?.length > 1_000);

test("keys that count up are not looked up, nor are those of a table that is in memory", async () => {
  const chain = await eventChain({ history });
  const worker = await chain.deploy(source(), QUIET);
  const lookups = [];
  let largeCommits = 0;
  worker.store.after = (commit) => {
    if (isLargeCommit(commit)) largeCommits += 1;
  };
  worker.store.beforeRead = ({ sql }) => {
    if (/_(seen|account)".* where /.test(sql)) lookups.push(largeCommits);
  };
  await worker.cycleUntilHealthy();
  await expectTables(worker, chain);
  expect(largeCommits).toBeGreaterThan(1);
  expect(lookups.filter((commits) => commits > 0 && commits < largeCommits)).toEqual([]);
});

test("a long list of logs is committed in pages of the usual size", { tags: "slow" }, async () => {
  const chain = await eventChain({ history });
  const worker = await chain.deploy(source(), QUIET);
  const inserted = [];
  worker.store.after = ({ writes }) => void inserted.push(...writes.map(({ rows }) => rows?.length ?? 0));
  await worker.cycleUntilHealthy();
  await expectTables(worker, chain);
  expect(Math.max(...inserted)).toBeLessThan(4_800);
});

test("a key that an earlier page has taken is still refused", { tags: "slow" }, async () => {
  const chain = await eventChain({ history });
  const block = START + TRANSFERS - 10;
  const worker = await chain.deploy(
    source((event) =>
      String(1e6 + (Number(event.block.number) === block ? START + 2_000 : Number(event.block.number))),
    ),
    QUIET,
  );
  await worker.cycle();
  const reason = expect.stringContaining("seen has a row with id");
  expect(await worker.health()).toMatchObject({ status: 503, cursor: block - 1, reason });
});

test.for(["before", "after"])(
  "a commit that fails %s it is written, with the next page under way, loses and doubles nothing",
  { tags: "slow" },
  async (moment) => {
    const chain = await eventChain({ history });
    const worker = await chain.deploy(source(), QUIET);
    const failOnce = () => {
      worker.store[moment] = async (commit) => {
        if (!isLargeCommit(commit)) return;
        await scheduler.wait(500);
        worker.store[moment] = null;
        throw new StoreError("transient", "The connection was lost.");
      };
    };
    failOnce();
    await worker.cycleUntilHealthy();
    expect(worker.store[moment]).toBeNull();
    await expectTables(worker, chain);

    failOnce();
    await worker.post(`/admin/sources/${SOURCE.id}/commands`, { command: { name: "rebuild" } });
    await worker.cycleUntilHealthy();
    expect(worker.store[moment]).toBeNull();
    await expectTables(worker, chain);
  },
);

test.for([
  ["no", 0],
  ["another factory's", 12_000],
])("many children are indexed alone, beside %s logs of their topic", { tags: "slow" }, async ([, swaps]) => {
  const other = { factory: "0xfac0000000000000000000000000000000000002", pools: 5, swaps };
  const chain = await eventChain({
    history: [
      { blocks: 50, pools: 150 },
      { blocks: 6_000, swaps: 6_000, also: [other] },
      { blocks: 100, swaps: 1 },
    ],
    nodes: [{ logAddressCap: { addresses: 100, style: "infura" }, logRangeCap: { blocks: 50, style: "geth" } }],
  });
  const Pair = {
    abi: pairAbi,
    address: factory({ address: FACTORY, event: pairCreated, parameter: "pair" }),
    startBlock: START,
  };
  const on = { "Pair:Swap": ({ event, context }) => context.db.insert(seen).values({ id: event.id }) };
  const worker = await chain.deploy(evmEvents({ ...SOURCE, contracts: { Pair }, tables: { seen }, on }), QUIET);
  await worker.cycleUntilHealthy();
  expect(await worker.query("SELECT count(*) AS rows FROM seen")).toEqual([{ rows: 6_001 }]);
});

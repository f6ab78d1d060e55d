import { erc20Abi, getAddress, toHex, zeroAddress } from "viem";
import { expect, test } from "vitest";
import { evmEvents, table } from "../../src/index.ts";
import { testHandlers } from "../../src/testing.ts";

const [TOKEN, ALICE, BOB] = [1, 2, 3].map((number) => toHex(0xabc000 + number, { size: 20 }));
const account = table("account", (t) => ({
  address: t.hex().primaryKey(),
  balance: t.bigint().notNull().default(0n),
  tags: t.json(),
}));
const alice = { address: ALICE };

function given(handler, options) {
  const source = evmEvents({
    id: "token",
    chainId: 8453,
    rpcUrlsVar: "URLS",
    contracts: { Token: { abi: erc20Abi, address: TOKEN, include: { transaction: ["from"] } } },
    tables: { account },
    on: { "Token:Transfer": ({ event, context }) => handler({ ...context, event }) },
  });
  const run = testHandlers(source, options);
  const emit = (more) =>
    run.emit("Token:Transfer", { args: { from: zeroAddress, to: getAddress(ALICE), value: 5n }, ...more });
  return { emit, db: run.db, rows: () => run.rows(account) };
}

test("a made-up event is as a chain's would be", async () => {
  const seen = [];
  const { emit } = given(({ event, chain }) => seen.push({ ...event, chain }));
  await emit({ block: { number: 7n, timestamp: 100n }, transaction: { from: BOB } });
  await emit();
  expect(seen).toMatchObject([
    {
      name: "Transfer",
      args: { to: ALICE, value: 5n },
      log: { address: TOKEN },
      transaction: { from: BOB },
      chain: { id: 8453 },
    },
    { id: "0000000008-00000-000000", block: { number: 8n, timestamp: 112n } },
  ]);
});

test("each call sees every earlier write", async () => {
  const { emit, rows } = given(async ({ db }) => {
    expect(await db.find(account, alice)).toBeNull();
    expect(await db.insert(account).values({ address: getAddress(ALICE) })).toEqual({
      ...alice,
      balance: 0n,
      tags: null,
    });
    expect(
      await db
        .insert(account)
        .values([alice, { address: BOB }])
        .onConflictDoNothing(),
    ).toMatchObject([null, { address: BOB }]);
    await db
      .insert(account)
      .values([alice, alice])
      .onConflictDoUpdate((row) => ({ balance: row.balance + 2n }));
    expect(await db.update(account, alice).set({ tags: [1n] })).toEqual({ ...alice, balance: 4n, tags: [1n] });
    expect([await db.delete(account, { address: BOB }), await db.delete(account, { address: BOB })]).toEqual([
      true,
      false,
    ]);
  });
  await emit();
  expect(rows()).toEqual([{ ...alice, balance: 4n, tags: [1n] }]);
});

const other = table("other", (t) => ({ id: t.text().primaryKey() }));

test.each([
  [(db) => db.insert(account).values(alice), `account has a row with address "${ALICE}" already`],
  [(db) => db.insert(account).values([{ address: BOB }, { address: BOB }]), "was given two rows"],
  [(db) => db.update(account, { address: BOB }).set({ balance: 1n }), "has no row with address"],
  [(db) => db.update(account, alice).set({ address: BOB }), "account.address is part of the key"],
  [(db) => db.update(account, alice).set({ balance: "1" }), 'account.balance cannot hold "1"'],
  [(db) => db.update(account, alice).set({ balanse: 1n }), "Did you mean balance?"],
  [(db) => db.update(account, alice).set(async () => ({ balance: 1n })), "is a promise"],
  [(db) => db.update(account, alice).set(() => {}), "must be an object"],
  [(db) => db.insert(account).values({ address: BOB, balance: 2n ** 256n }), "cannot hold"],
  [(db) => db.find(account, ALICE), "A key of account must be an object"],
  [(db) => db.find(account, {}), "account.address needs a value"],
  [(db) => db.find(other, { id: "" }), "other is not among the source's `tables`"],
])("a misuse is the handler's error, awaited or not (%#)", async (misuse, message) => {
  for (const use of [misuse, (db) => void misuse(db)]) {
    const { emit, db, rows } = given(async ({ db }) => {
      await db.update(account, alice).set({ balance: 9n });
      await use(db);
    });
    await db.insert(account).values(alice);
    await expect(emit()).rejects.toThrow(message);
    expect(rows()).toMatchObject([{ balance: 0n }]);
  }
});

test("an insert of several rows whose error is caught has written none", async () => {
  const { emit, db, rows } = given(({ db }) =>
    db
      .insert(account)
      .values([{ address: BOB }, alice])
      .catch(() => {}),
  );
  await db.insert(account).values(alice);
  await emit();
  expect(rows()).toMatchObject([alice]);
});

test("writes that are not awaited take effect in their order", async () => {
  const { emit, rows } = given(({ db }) => {
    db.insert(account)
      .values({ ...alice, balance: 1n })
      .onConflictDoUpdate({ balance: 2n });
    db.update(account, alice).set((row) => ({ balance: row.balance * 10n }));
  });
  await emit();
  await emit();
  expect(rows()).toMatchObject([{ balance: 20n }]);
});

test.each([
  ["a write after a read", async ({ db }) => (await db.find(account, alice)) ?? db.insert(account).values(alice)],
  ["a write that fails", async ({ db }) => await db.update(account, alice).set({})],
  [
    "a write after a call",
    async ({ db, client }) => {
      const balance = await client.readContract({ abi: erc20Abi, address: TOKEN, functionName: "totalSupply" });
      await db.insert(account).values({ ...alice, balance });
    },
  ],
])("a helper that is not awaited fails its handler: %s", async (_, helper) => {
  const { emit, rows } = given((context) => void helper(context), { readContract: () => 1n });
  await expect(emit()).rejects.toThrow(/missing `await`|has no row/);
  expect(rows()).toEqual([]);
});

test("changing an object that was given or returned changes no row", async () => {
  const { emit, rows } = given(async ({ db }) => {
    const values = { ...alice, tags: { list: [1] } };
    const inserting = db.insert(account).values(values);
    values.tags.list.push(2);
    const updated = db.update(account, alice).set((row) => {
      row.tags.list.push(3);
      return { balance: 1n };
    });
    for (const row of [await inserting, await updated, await db.find(account, alice)]) {
      row.balance = 99n;
      row.tags.list.push(4);
    }
  });
  await emit();
  expect(rows()).toEqual([{ ...alice, balance: 1n, tags: { list: [1] } }]);
});

test("calls are answered by the test, and one that it throws on reverts", async () => {
  const call = { abi: erc20Abi, address: TOKEN };
  const readContract = ({ functionName, args, blockNumber }) => {
    if (functionName === "symbol") throw new Error("no symbol");
    return args[0] === ALICE ? blockNumber : undefined;
  };
  const balanceOf = (holder) => ({ ...call, functionName: "balanceOf", args: [holder] });
  await given(
    async ({ client }) => {
      const contracts = [balanceOf(ALICE), { ...call, functionName: "symbol" }];
      expect(await client.multicall({ contracts })).toMatchObject([
        { status: "success", result: 1n },
        { status: "failure" },
      ]);
      await expect(client.multicall({ contracts, allowFailure: false })).rejects.toThrow("no symbol");
      expect(() => client.readContract({ ...contracts[0], blockNumber: 0n })).toThrow("leave out blockNumber");
    },
    { readContract },
  ).emit();
  const unanswered = given(({ client }) => client.readContract(balanceOf(BOB)).catch(() => 0n), { readContract });
  await expect(unanswered.emit()).rejects.toThrow("a readContract that answers balanceOf");
});

import { range } from "es-toolkit";
import { encodeAbiParameters, keccak256, parseAbi, toHex } from "viem";
import { expect, test } from "vitest";
import { defineConfig, evmEvents, table } from "../../../src/index.ts";
import { untilByAlarm } from "../support/deployment.ts";
import {
  erc20Abi,
  eventChain,
  FACTORY,
  holder,
  logOf,
  pairAbi,
  pairCreated,
  SOURCE,
  START,
  TOKEN,
  ZERO_ADDRESS,
} from "./support.ts";

const QUIET = { AUDIT_POINTS: "0" };
const TRANSFER = "event Transfer(address indexed from, address indexed to, uint256 value)";
const NFT_TRANSFER = "event Transfer(address indexed from, address indexed to, uint256 indexed id)";
const Token = { abi: erc20Abi, address: TOKEN, startBlock: START };

const account = table("account", (t) => ({ id: t.text().primaryKey(), balance: t.bigint().notNull() }));
const note = table("note", (t) => ({ id: t.text().primaryKey(), value: t.json() }));

const onTransfer = (handler, more = {}) =>
  evmEvents({ ...SOURCE, contracts: { Token }, tables: { account, note }, on: { "Token:Transfer": handler }, ...more });

async function keepBalances({ event, context }, toId = (address) => address) {
  const { from, to, value } = event.args;
  for (const [address, change] of [
    [from, -value],
    [to, value],
  ]) {
    if (address === ZERO_ADDRESS) continue;
    const inserting = context.db.insert(account).values({ id: toId(address), balance: change });
    await inserting.onConflictDoUpdate((row) => ({ balance: row.balance + change }));
  }
}

async function items(worker, name) {
  const all = [];
  for (let cursor = ""; cursor !== null; ) {
    const page = await worker.json(`/v1/tables/${name}?limit=1000${cursor && `&cursor=${encodeURIComponent(cursor)}`}`);
    all.push(...page.items);
    cursor = page.next;
  }
  return all;
}

async function expectBalances(worker, chain, { block, toId = (address) => address } = {}) {
  const held = (entries) => Object.fromEntries(entries.filter(([, balance]) => balance !== "0"));
  const stored = (await items(worker, "account")).map(({ id, balance }) => [id, balance]);
  const books = Object.entries(await chain.balances(block)).map(([address, balance]) => [toId(address), balance]);
  expect(books.length).toBeGreaterThan(0);
  expect(held(stored)).toEqual(held(books));
}

const redeploy = (worker, source) => worker.redeploy(defineConfig({ sources: [source] }));

/** Counts the queries that a source's handlers cause. */
function countingQueries(source) {
  const counted = { queries: 0 };
  const counting = (db) => ({
    __proto__: db,
    batch(queries) {
      counted.queries += Number(queries.some((query) => query.toSQL?.().sql.includes("tidemark_rows_")));
      return db.batch(queries);
    },
  });
  return Object.assign(counted, {
    source: { ...source, open: (host) => source.open({ ...host, db: counting(host.db) }) },
  });
}

test("logs that do not decode are passed over, and counted through a reorg and a rebuild", async () => {
  const chain = await eventChain();
  const worker = await chain.deploy(onTransfer(keepBalances), QUIET);
  const nft = logOf(TOKEN, NFT_TRANSFER, [holder(1), holder(2), 7n]);
  await chain.emit(nft, { ...logOf(TOKEN, TRANSFER, [holder(1), holder(2), 7n]), data: "0x01" });
  await chain.mine({ transfers: 2 });
  await worker.cycleUntilHealthy();
  const block = await chain.emit(nft);
  await worker.cycleUntilHealthy();
  const undecoded = async () => (await worker.json("/v1/status")).sources[0].undecoded;
  const latest = `block ${block}, log 0, from ${TOKEN}: it has 4 topics, not 3`;
  expect(await undecoded()).toEqual([{ event: "Token:Transfer", count: 3, latest }]);

  await chain.reorg(1);
  await worker.cycleUntilHealthy();
  expect(await undecoded()).toMatchObject([{ count: 2, latest: expect.stringContaining("too short") }]);
  await redeploy(
    worker,
    onTransfer((input) => keepBalances(input)),
  );
  await worker.cycleUntilHealthy();
  expect(await (await worker.fetch("/metrics")).text()).toMatch(
    /^tidemark_undecoded_logs\{.*event="Token:Transfer".*\} 2$/m,
  );
  await expectBalances(worker, chain);
});

test("a handler that throws halts before its block, and a corrected one goes on", async () => {
  const chain = await eventChain();
  const block = await chain.mine({ transfers: 3 });
  await chain.mine({ transfers: 3 });
  const faulty = async (input) => {
    await keepBalances(input);
    const { event, context } = input;
    if (event.block.number !== BigInt(block)) return;
    await context.db.insert(note).values({ id: "once" });
  };
  const worker = await chain.deploy(onTransfer(faulty), QUIET);
  await worker.cycle();
  const health = await worker.health();
  expect(health).toMatchObject({ status: 503, cursor: block - 1 });
  expect(JSON.stringify(health)).toMatch(
    new RegExp(`Token:Transfer failed at block ${block}, log 1 .*, in handlers.test.ts:\\d+: note has a row with id`),
  );
  await expectBalances(worker, chain, { block: block - 1 });
  expect(await items(worker, "note")).toEqual([]);

  await redeploy(worker, onTransfer(keepBalances));
  await worker.cycleUntilHealthy();
  await expectBalances(worker, chain);
});

test("a handler's long error is not cut within a secret, which would leave its first part to show", async () => {
  const key = "0f3a9c1be27d4e55a6b7c8d9e0f1a2b3";
  const chain = await eventChain({ history: { blocks: 5, transfers: 1 } });
  const failing = () => {
    throw new Error(`${"x".repeat(400 - key.length)} ${key}`);
  };
  const worker = await chain.deploy(onTransfer(failing), { ...QUIET, PRICES_KEY: key });
  await worker.cycle({ steps: ["index"] });
  const { reason } = await worker.health();
  expect(reason).toContain("Token:Transfer failed");
  expect(reason).not.toContain(key.slice(0, 8));
});

test("a helper that is not awaited halts the source", async () => {
  const chain = await eventChain();
  const worker = await chain.deploy(
    onTransfer((input) => void keepBalances(input)),
    QUIET,
  );
  await worker.cycle();
  expect(await worker.health()).toMatchObject({ status: 503, reason: expect.stringContaining("missing `await`") });
});

test("NUL and invalid UTF-8 harm neither keys nor values", async () => {
  const chain = await eventChain();
  const abi = parseAbi(["event Named(string name)"]);
  const named = (bytes) => ({ ...logOf(TOKEN, abi[0], [""]), data: encodeAbiParameters([{ type: "bytes" }], [bytes]) });
  const on = {
    "Token:Named": ({ event: { args }, context }) =>
      context.db
        .insert(note)
        .values({ id: args.name, value: [args.name] })
        .onConflictDoUpdate(({ value }) => ({ value: [...value, 2] })),
  };
  const worker = await chain.deploy(onTransfer(null, { contracts: { Token: { ...Token, abi } }, on }), QUIET);
  for (const _ of range(2)) {
    await chain.emit(named("0x610062"), named("0x610063"), named("0x61eda080"));
    await worker.cycleUntilHealthy();
  }
  expect(await items(worker, "note")).toEqual(
    ["a\0b", "a\0c", "a\ufffd\ufffd\ufffd"].map((id) => ({ id, value: [id, 2] })),
  );
});

test("without handlers each event has a table, which takes any argument", async () => {
  const chain = await eventChain({ history: { blocks: 5 } });
  const abi = parseAbi([
    "event Put(uint256 indexed id, string indexed tag, int8 block, (address to, uint256[] amounts) order, bool)",
  ]);
  const put = (id) => logOf(TOKEN, abi[0], [id, "x", -1, { to: holder(1), amounts: [2n ** 255n] }, true]);
  const block = await chain.emit(put(1n), put(2n));
  const worker = await chain.deploy(evmEvents({ ...SOURCE, contracts: { MyToken: { ...Token, abi } } }), QUIET);
  await worker.cycleUntilHealthy();
  const [{ transactionHash, timestamp }] = await chain.logs({ from: block });
  const common = {
    block,
    ts: timestamp,
    transactionHash,
    address: TOKEN,
    tag: keccak256(toHex("x")),
    argBlock: -1,
    arg4: true,
  };
  const argOrder = { to: holder(1), amounts: [String(2n ** 255n)] };
  expect(await items(worker, "my_token_put")).toMatchObject(
    range(2).map((logIndex) => ({ ...common, logIndex, id: String(logIndex + 1), argOrder })),
  );
});

test("a contract's further fields reach its handler", async () => {
  const chain = await eventChain({ history: { blocks: 5, transfers: 1 } });
  const include = { block: ["gasUsed", "parentHash"], transaction: ["from", "nonce"], receipt: ["status"] };
  const seen = [];
  const source = onTransfer(({ event }) => seen.push(event), { contracts: { Token: { ...Token, include } } });
  await (await chain.deploy(source, QUIET)).cycleUntilHealthy();
  expect(seen[0]).toMatchObject({
    block: { gasUsed: expect.any(BigInt), parentHash: (await chain.header(Number(seen[0].block.number) - 1)).hash },
    transaction: { from: expect.stringMatching(/^0x[0-9a-f]{40}$/), nonce: expect.any(Number) },
    transactionReceipt: { status: "success" },
  });
});

const recordBalance = async ({ event, context }) => {
  const { to } = event.args;
  const call = { abi: erc20Abi, address: TOKEN, functionName: "balanceOf", args: [to] };
  const balance = await context.client.readContract(call).catch(() => -1n);
  await context.db
    .insert(account)
    .values({ id: `${to}:${event.block.number}`, balance })
    .onConflictDoNothing();
};

async function expectRecorded(worker, chain) {
  const rows = await items(worker, "account");
  const logs = (await chain.logs()).filter(({ address }) => address === TOKEN);
  expect(rows.length).toBe(new Set(logs.map(({ topics, block }) => topics[2] + block)).size);
  expect(rows.filter(({ balance }) => balance === "-1")).toEqual([]);
  for (const { id, balance } of rows.filter((_, index) => index % 20 === 0)) {
    const [address, block] = id.split(":");
    expect(balance).toBe((await chain.balances(Number(block)))[address] ?? "0");
  }
  return rows.length;
}

test("calls run at the event's block and travel together, and a rebuild asks for none again", async () => {
  const chain = await eventChain({ history: { blocks: 300, transfers: 300 } });
  const worker = await chain.deploy(onTransfer(recordBalance), QUIET);
  await worker.cycleUntilHealthy();
  const count = await expectRecorded(worker, chain);
  expect(await chain.calls("eth_call")).toBeLessThan(count + 20);
  expect((await chain.node.stats()).requests).toBeLessThan(60);

  await chain.resetCalls();
  await redeploy(
    worker,
    onTransfer((input) =>
      recordBalance(input).then(() => input.context.db.insert(note).values({ id: input.event.id })),
    ),
  );
  await worker.cycleUntilHealthy();
  expect((await items(worker, "note")).length).toBeGreaterThanOrEqual(300);
  expect(await chain.calls("eth_call")).toBe(0);
  await expectRecorded(worker, chain);
});

test.each([
  [{ callsByHash: "refused" }],
  [{ callsByHash: "ignored" }],
  [{ answersFromLatest: true }, {}],
  [{ stateLagBlocks: 20 }, {}],
  [{ noCreationCalls: true }],
  [{ l1BlockNumbers: true }],
])("no answer from another block is taken: %j", async (...nodes) => {
  const chain = await eventChain({ history: { blocks: 100, transfers: 60, holders: 4 }, nodes });
  const worker = await chain.deploy(onTransfer(recordBalance), QUIET);
  await worker.cycleUntilHealthy();
  await expectRecorded(worker, chain);
});

test("no answer is taken from a node that has dropped a block's state since it last showed that it had some", async () => {
  const chain = await eventChain({ history: { blocks: 10, transfers: 4, holders: 4 } });
  const worker = await chain.deploy(onTransfer(recordBalance), QUIET);
  await worker.cycleUntilHealthy();
  await chain.node.set({ answersFromLatest: true });
  await chain.mine({ blocks: 40, transfers: 20, holders: 4 });
  await worker.cycle({ steps: ["index"] });

  await chain.node.set({ answersFromLatest: false });
  await worker.cycleUntilHealthy();
  for (const { id, balance } of await items(worker, "account")) {
    const [address, block] = id.split(":");
    expect(balance).toBe((await chain.balances(Number(block)))[address] ?? "0");
  }
  await expectRecorded(worker, chain);
});

test("a rebuild whose new calls are for a block that has been replaced rolls back, and goes on", async () => {
  const chain = await eventChain({ history: { blocks: 100, transfers: 20 } });
  const worker = await chain.deploy(onTransfer(keepBalances), QUIET);
  await chain.mine({ transfers: 2 });
  await worker.cycleUntilHealthy();
  await redeploy(worker, onTransfer(recordBalance));
  await chain.reorg(1, { blocks: 2, transfers: 3 });
  await worker.cycleUntilHealthy();
  await expectRecorded(worker, chain);
});

test("logs that share an index have ids and rows of their own", async () => {
  const chain = await eventChain({ history: { blocks: 5 }, nodes: [{ logIndexes: "zero" }] });
  await chain.emit(...[1n, 2n, 3n].map((value) => logOf(TOKEN, TRANSFER, [holder(1), holder(2), value])));
  const handled = onTransfer(({ event, context }) =>
    context.db.insert(note).values({ id: event.id, value: event.args.value }),
  );
  const worker = await chain.deploy([handled, evmEvents({ ...SOURCE, id: "plain", contracts: { Token } })], QUIET);
  await worker.cycleUntilHealthy();
  for (const name of ["note", "token_transfer"]) {
    expect((await items(worker, name)).map(({ value }) => value)).toEqual(["1", "2", "3"]);
  }
});

test("a request that fails reaches no handler, even one that catches errors", async () => {
  const chain = await eventChain({ nodes: [{ missingMethods: ["eth_call"] }] });
  const worker = await chain.deploy(onTransfer(recordBalance), QUIET);
  await worker.post("/admin/run", {});
  await untilByAlarm(async () => (await worker.health()).reason?.includes("eth_call"));
  expect(await worker.query("SELECT id FROM account UNION ALL SELECT call FROM tidemark_evm_calls")).toEqual([]);

  await worker.redeploy(worker.config, { RPC_URLS: (await chain.addNode()).url });
  await worker.cycleUntilHealthy();
  await expectRecorded(worker, chain);
});

test.each([0, 10 ** 9])(
  "a multicall's reverts and absent contracts are stored too, with Multicall3 from block %i",
  async (multicallBlock) => {
    const series = [
      { id: "reverting", address: holder(2), call: "function decimals() view returns (uint8)", startBlock: 1 },
    ];
    const overrides = { reverting: { reverts: [{ from: 0, reason: "closed" }] } };
    const chain = await eventChain({ history: { blocks: 100, pools: 3 }, spec: { multicallBlock, series, overrides } });
    const describePool = async ({ event, context }) => {
      const { pair, token0 } = event.args;
      const call = (address, functionName) => ({
        abi: [...pairAbi, ...erc20Abi],
        address,
        functionName,
      });
      const contracts = [
        call(pair, "token0"),
        call(pair, "token1"),
        call(holder(2), "decimals"),
        call(holder(1), "symbol"),
      ];
      const results = await context.client.multicall({ contracts });
      expect(results[2].error.shortMessage).toContain("closed");
      expect(results[0].result.toLowerCase()).toBe(token0);
      await context.db.insert(note).values({ id: pair, value: results.map(({ status }) => status) });
    };
    const source = (handler) =>
      onTransfer(null, {
        contracts: { Factory: { abi: [pairCreated], address: FACTORY } },
        on: { "Factory:PairCreated": handler },
      });
    const worker = await chain.deploy(source(describePool), QUIET);
    await worker.cycleUntilHealthy();
    await chain.resetCalls();
    await redeploy(
      worker,
      source((input) => describePool(input)),
    );
    await worker.cycleUntilHealthy();
    expect(await items(worker, "note")).toMatchObject(
      Array(3).fill({ value: ["success", "success", "failure", "failure"] }),
    );
    expect(await chain.calls("eth_call")).toBe(0);
  },
);

test("on the Free plan, calls that cannot be foreseen take several steps, even within one block", async () => {
  const chain = await eventChain({ history: [{ blocks: 30, transfers: 30 }, { transfers: 70 }] });
  const handler = async (input) => {
    const args = [keccak256(toHex(input.event.id)).slice(0, 42)];
    await input.context.client.readContract({ abi: erc20Abi, address: TOKEN, functionName: "balanceOf", args });
    await keepBalances(input);
  };
  const worker = await chain.deploy(onTransfer(handler), { ...QUIET, CLOUDFLARE_PLAN: "free" });
  await worker.cycleUntilHealthy();
  await expectBalances(worker, chain);
  // Two calls find out how the node treats a block's hash.
  expect(await chain.calls("eth_call")).toBe((await chain.logs()).length + 2);
});

test.each([
  ["are made of the event's fields", (address) => `holder/${address.slice(2)}`, 1.01],
  ["cannot be foreseen", (address) => keccak256(address), 3],
])(
  "1,000 events on a large table cost a few queries where keys %s",
  { tags: "slow" },
  async (_, toId, runsPerEvent) => {
    const chain = await eventChain({ history: { blocks: 100, transfers: 5_000, holders: 4_000 } });
    let runs = 0;
    const counted = countingQueries(
      onTransfer(async (input) => {
        runs += 1;
        await keepBalances(input, toId);
        await input.context.db
          .insert(note)
          .values({ id: `${input.event.transaction.hash}-${input.event.log.logIndex}` });
      }),
    );
    // The bound below is for the limits of the Paid plan.
    const worker = await chain.deploy(counted.source, { ...QUIET, CLOUDFLARE_PLAN: "paid" });
    await worker.cycleUntilHealthy();
    expect((await worker.query("SELECT count(*) AS n FROM account"))[0].n).toBeGreaterThan(2_000);

    await worker.kill();
    await chain.mine({ blocks: 50, transfers: 1_000, holders: 4_000 });
    [runs, counted.queries] = [0, 0];
    await worker.cycleUntilHealthy();
    expect(counted.queries).toBeGreaterThan(0);
    expect(counted.queries).toBeLessThanOrEqual(8);
    expect(runs).toBeLessThanOrEqual(1_000 * runsPerEvent);
    await expectBalances(worker, chain, { toId });
  },
);

test("on the Free plan, a chain of reads that each need the one before takes several steps", {
  tags: "slow",
}, async () => {
  const chain = await eventChain({ history: { blocks: 120, transfers: 120 } });
  const handler = async (input) => {
    const { db } = input.context;
    await keepBalances(input);
    const { value } = (await db.find(note, { id: "place" })) ?? { value: null };
    if (value === null)
      await db.insert(note).values(range(2_100).map((id) => ({ id: String(id), value: (id * 7 + 1) % 2_099 })));
    const next = await db.find(note, { id: String(value ?? 0) });
    await db.insert(note).values({ id: "place", value: next.value }).onConflictDoUpdate({ value: next.value });
  };
  const worker = await chain.deploy(onTransfer(handler), { ...QUIET, CLOUDFLARE_PLAN: "free" });
  await worker.cycleUntilHealthy();
  await chain.mine({ blocks: 60, transfers: 120 });
  await worker.cycleUntilHealthy();
  await expectBalances(worker, chain);
  const place = (await chain.logs()).reduce((id) => (id * 7 + 1) % 2_099, 0);
  expect(await worker.query("SELECT value FROM note WHERE id = 'place'")).toEqual([{ value: String(place) }]);
});

test("one block with 50,000 logs is applied whole", { tags: "slow" }, async () => {
  const chain = await eventChain({ history: [{ blocks: 5 }, { transfers: 50_000, holders: 20_000 }] });
  const handler = async (input) => {
    await keepBalances(input);
    await input.context.db.insert(note).values({ id: input.event.id });
  };
  // These are more rows than the Free plan writes in a day.
  const worker = await chain.deploy(onTransfer(handler), { ...QUIET, CLOUDFLARE_PLAN: "paid" });
  await worker.cycleUntilHealthy();
  expect(await worker.query("SELECT count(*) AS n FROM note")).toEqual([{ n: 50_000 }]);
  await expectBalances(worker, chain);
});

test("on the Free plan, one handler can update more rows than a step has queries", async () => {
  const chain = await eventChain({ history: { blocks: 5, transfers: 1 } });
  const handler = async ({ event, context: { db } }) => {
    await db.insert(note).values({ id: event.id });
    if (!(await db.find(account, { id: "0" })))
      return db.insert(account).values(range(2_100).map((id) => ({ id: String(id), balance: 0n })));
    for (const id of range(100))
      await db.update(account, { id: String(id) }).set((row) => ({ balance: row.balance + 1n }));
  };
  const worker = await chain.deploy(onTransfer(handler), { ...QUIET, CLOUDFLARE_PLAN: "free" });
  await worker.cycleUntilHealthy();
  await chain.mine({ transfers: 1 });
  await worker.cycleUntilHealthy();
  expect((await items(worker, "account")).filter(({ balance }) => balance === "1")).toHaveLength(100);
});

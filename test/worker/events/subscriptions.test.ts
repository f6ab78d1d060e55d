import { countBy } from "es-toolkit";
import { pad, parseAbiItem, toEventSelector, toHex } from "viem";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { defineConfig, evmEvents, factory, table } from "../../../src/index.ts";
import { advance } from "../support/deployment.ts";
import {
  expectLive,
  expectSeen,
  isTransfer,
  NO_AUDIT,
  recorder,
  rowsOf,
  seenRows,
  sync,
  Token,
  TRANSFER,
} from "./logs-support.ts";
import { erc20Abi, eventChain, FACTORY, holder, logOf, pairAbi, pairCreated, SOURCE, START, TOKEN } from "./support.ts";

const OTHER = "0x70c0000000000000000000000000000000000002";
const SYNC = toEventSelector("Sync(uint112,uint112)");
const isSync = ({ topics }) => topics[0] === SYNC;
const history = {
  blocks: 300,
  transfers: 120,
  pools: 4,
  swaps: 40,
  constructorLogs: true,
  also: [{ token: OTHER, transfers: 50 }],
};
const pairs = factory({ address: FACTORY, event: pairCreated, parameter: "pair" });
const Pair = { abi: pairAbi, address: pairs, startBlock: START };

async function synced(source, options = { history }, variables = {}) {
  const chain = await eventChain(options);
  const worker = await chain.deploy(source, { ...NO_AUDIT, ...variables });
  await sync(worker);
  return { chain, worker };
}

const redeploy = (worker, source) => worker.redeploy(defineConfig({ sources: [source] }));
const { address: _, ...AnyToken } = Token;

describe("what is fetched", () => {
  const toHolder = { event: "Transfer", args: { to: [holder(1), holder(2)] } };
  const isToHolder = ({ topics }) => [1, 2].some((index) => topics[2] === pad(holder(index)));

  test.each([
    ["one address", Token, isTransfer],
    ["a list", { ...Token, address: [TOKEN, OTHER] }, (log) => [TOKEN, OTHER].includes(log.address)],
    ["any contract", AnyToken, ({ topics }) => topics[0] === TRANSFER],
    ["a filter on an argument", { ...Token, filter: toHolder }, (log) => isTransfer(log) && isToHolder(log)],
    ["a later start", { ...Token, startBlock: START + 150 }, (log) => isTransfer(log) && log.block >= START + 150],
    ["from the deployment", { abi: erc20Abi, address: TOKEN }, isTransfer],
  ])("%s", async (_, contract, wanted) => {
    const { chain, worker } = await synced(recorder({ Token: contract }));
    await expectLive(worker, chain);
    expect(await expectSeen(chain, wanted)).toBeGreaterThan(3);
    const { coverage } = (await worker.json("/v1/status")).sources[0];
    expect(JSON.stringify(coverage)).toContain(String(contract.startBlock ?? START));
  });

  test("contracts of one kind share a call, and a log reaches each of its subscriptions once", async () => {
    const contracts = { Token, Again: Token, Other: { ...Token, address: OTHER } };
    const { chain, worker } = await synced(recorder(contracts, ["Token:Transfer", "Again:Transfer", "Other:Transfer"]));
    await chain.resetCalls();
    await chain.mine({ transfers: 2, also: [{ token: OTHER, transfers: 1 }] });
    await sync(worker);
    expect(await chain.calls("eth_getLogs")).toBe(1);
    const counts = countBy(await seenRows(), ({ contract }) => contract);
    expect(counts).toEqual({ "Token:Transfer": 122, "Again:Transfer": 122, "Other:Transfer": 51 });
  });

  test("an address with no contract is named, and fails health", async () => {
    const { worker } = await synced(recorder({ Token: { abi: erc20Abi, address: holder(3) } }));
    expect(await worker.health()).toMatchObject({
      status: 503,
      reason: expect.stringContaining(`no contract at ${holder(3)}`),
    });
  });

  test("an ended source stays healthy at its last block, and asks nothing more", async () => {
    const endBlock = START + 100;
    const { chain, worker } = await synced(recorder({ Token: { ...Token, endBlock } }));
    await expectSeen(chain, isTransfer, { to: endBlock });
    await chain.resetCalls();
    await advance(86_400);
    expect(await worker.health()).toMatchObject({ status: 200, cursor: endBlock, missing: 0 });
    await sync(worker);
    expect(await chain.calls()).toBe(0);

    await chain.mine();
    await redeploy(worker, recorder({ Token: { ...Token, endBlock: endBlock + 50 } }));
    await sync(worker);
    await expectSeen(chain, isTransfer, { to: endBlock + 50 });
  });

  test("a start just past the head is waited for, and one far past it fails health", async () => {
    const { chain, worker } = await synced(recorder({ Token: { ...Token, startBlock: 20_000_000 } }));
    expect(await worker.health()).toMatchObject({
      status: 503,
      reason: expect.stringContaining("20000000, is far past"),
    });

    const startBlock = (await chain.head()) + 5;
    await redeploy(worker, recorder({ Token: { ...Token, startBlock } }));
    await sync(worker);
    expect((await worker.health()).status).toBe(200);
    await chain.mine({ blocks: 10, transfers: 10 });
    await sync(worker);
    expect(await expectSeen(chain, isTransfer, { from: startBlock })).toBe(6);
  });

  test("further fields are fetched only for the contract that asks for them", async () => {
    const extra = table("extra", (t) => ({ id: t.text().primaryKey(), text: t.text() }));
    const source = (include) =>
      evmEvents({
        ...SOURCE,
        contracts: { Token, Other: { ...Token, address: OTHER, include } },
        tables: { extra },
        on: {
          "Token:Transfer": () => {},
          "Other:Transfer": ({ event: { id, block, transaction, transactionReceipt }, context }) =>
            context.db
              .insert(extra)
              .values({ id, text: `${block.gasLimit > 0n} ${transaction.to} ${transactionReceipt?.gasUsed}` }),
        },
      });
    const stretches = [history, { also: [{ token: OTHER, transfers: 30 }] }];
    const { chain, worker } = await synced(source({}), { history: stretches });
    const lookups = async () => [
      await chain.calls("eth_getTransactionByHash"),
      await chain.calls("eth_getTransactionReceipt"),
    ];
    expect(await lookups()).toEqual([0, 0]);

    await redeploy(worker, source({ block: ["gasLimit"], transaction: ["to"], receipt: ["gasUsed"] }));
    await worker.cycleUntilHealthy();
    expect(countBy(await rowsOf(extra), ({ text }) => text)).toEqual({ [`true ${OTHER} 60000`]: 80 });
    expect(await lookups()).toEqual([50, 50]);
  });
});

describe("factories", () => {
  const made = "event Made(address first, address[] others)";
  const ping = "event Ping(uint256 number)";
  const abiOf = (signature) => [parseAbiItem(signature)];

  test("a child's logs are read from its creation block, those before its announcement included", async () => {
    const { chain, worker } = await synced(recorder({ Pair }, ["Pair:Sync"]));
    await chain.emit(logOf(holder(9), "event Sync(uint112 a, uint112 b)", [1n, 2n]));
    await chain.mine({ blocks: 3, pools: 2, swaps: 9, constructorLogs: true });
    await worker.kill();
    await sync(worker);
    await expectLive(worker, chain);
    expect(await expectSeen(chain, (log) => isSync(log) && log.address !== holder(9))).toBe(61);
  });

  test("a factory's factories, several children of one event, and arrays of them", async () => {
    const [event] = abiOf(made);
    const address = factory({
      address: factory({ address: FACTORY, event, parameter: "first" }),
      event,
      parameter: ["first", "others"],
    });
    const [middle, a, b, c, stranger] = [1, 2, 3, 4, 5].map(holder);
    const pings = (number) => [middle, a, b, c, stranger].map((child) => logOf(child, ping, [number]));
    const block = (...logs) => ({ blocks: 60, transactions: [{ logs }] });
    await synced(recorder({ Leaf: { abi: abiOf(ping), address, startBlock: START } }, ["Leaf:Ping"]), {
      history: [
        block(...pings(0n)),
        block(...pings(1n), logOf(middle, made, [a, [b]]), logOf(FACTORY, made, [middle, [stranger]])),
        block(logOf(middle, made, [a, [c, c]]), logOf(stranger, made, [stranger, []])),
        block(...pings(2n)),
      ],
    });
    const rows = (await seenRows()).map(({ address, args }) => [address, args]);
    expect(rows).toEqual([
      [a, "1"],
      [b, "1"],
      [a, "2"],
      [b, "2"],
      [c, "2"],
    ]);
  });

  test("a factory that is added later gets all its children's logs, those at the head included", async () => {
    const { chain, worker } = await synced(recorder());
    await chain.mine({ blocks: 5, swaps: 10, transfers: 3 });
    await redeploy(worker, recorder({ Token, Pair }, ["Token:Transfer", "Pair:Sync"]));
    await worker.cycleUntilHealthy();
    await expectSeen(chain, (log) => isTransfer(log) || isSync(log));
  });

  test("a factory's factory that is found by a read that then fails is read again up to the head", async () => {
    const [event] = abiOf(made);
    const childrenOf = (address) => factory({ address, event, parameter: "first" });
    const [middle, leaf] = [1, 2].map(holder);
    const block = (log) => ({ transactions: [{ logs: [log] }] });
    const { chain, worker } = await synced(recorder(), { history: [block(logOf(FACTORY, made, [middle, []])), {}] });
    // The head is read before the history, and so before `middle` is known. No poll goes back over final blocks.
    await chain.mine(block(logOf(middle, made, [leaf, []])), block(logOf(leaf, ping, [1n])), { blocks: 300 });

    let failures = 0;
    const real = globalThis.fetch;
    const spy = vi.spyOn(globalThis, "fetch").mockImplementation(async (url, init) => {
      const asksForItsHistory = [middle, `"fromBlock":"${toHex(START)}"`].every((part) =>
        `${init?.body}`.includes(part),
      );
      if (!asksForItsHistory || failures === 4) return real(url, init);
      failures += 1;
      return Response.json({ jsonrpc: "2.0", id: JSON.parse(init.body).id, result: null });
    });
    onTestFinished(() => spy.mockRestore());
    const Leaf = { abi: abiOf(ping), address: childrenOf(childrenOf(FACTORY)), startBlock: START };
    await redeploy(worker, recorder({ Token, Leaf }, ["Token:Transfer", "Leaf:Ping"]));
    await worker.cycleUntilHealthy();

    expect(failures).toBe(4);
    expect((await seenRows()).map(({ address, args }) => [address, args])).toEqual([[leaf, "1"]]);
  });

  test("a reorg takes back the children that it announced", async () => {
    const { chain, worker } = await synced(recorder({ Pair }, ["Pair:Sync"]));
    await chain.mine({ pools: 1 });
    await sync(worker);
    const { address: orphan } = (await chain.books()).pools.at(-1);
    const stray = logOf(orphan, "event Sync(uint112 a, uint112 b)", [1n, 2n]);
    await chain.reorg(1, { transactions: [{ logs: [stray] }] }, { pools: 1, swaps: 4 });
    await sync(worker);
    await expectSeen(chain, (log) => isSync(log) && log.address !== orphan);
    const children = await worker.query("SELECT address FROM tidemark_evm_children ORDER BY block");
    expect(children).toEqual((await chain.books()).pools.map(({ address }) => ({ address })));
  });

  test("100,000 children", { tags: "slow" }, async () => {
    const [event] = abiOf(made);
    const child = (index) => `0xc0${index.toString(16).padStart(38, "0")}`;
    const announce = (first) =>
      logOf(FACTORY, made, [child(first), Array.from({ length: 999 }, (_, at) => child(first + 1 + at))]);
    const pings = (...children) => children.map((index) => logOf(child(index), ping, [BigInt(index)]));
    const stretches = Array.from({ length: 100 }, (_, at) => ({
      blocks: 50,
      transactions: [{ logs: [announce(at * 1000), ...pings(at * 1000 + 7, at * 500, at * 1000 + 1000)] }],
    }));
    const address = factory({ address: FACTORY, event, parameter: ["first", "others"] });
    const source = recorder({ Leaf: { abi: abiOf(ping), address, startBlock: START } }, ["Leaf:Ping"]);
    const { chain, worker } = await synced(source, { history: stretches });
    await worker.kill();
    await chain.resetCalls();
    await chain.emit(...pings(0, 99_999, 100_000));
    await sync(worker);
    const expected = [...stretches.flatMap((_, at) => [at * 1000 + 7, at * 500]), 0, 99_999];
    expect((await seenRows()).map(({ args }) => Number(args))).toEqual(expected);
    // The factory, its children by topic, and both ends of that list to see that it was not cut.
    expect(await chain.calls("eth_getLogs")).toBeLessThanOrEqual(4);
  });
});

describe("an edit", () => {
  test.each([
    ["an added event", { Token }, ["Token:Transfer", "Token:Approval"], [TOKEN], 120],
    ["an added address", { Token: { ...Token, address: [TOKEN, OTHER] } }, ["Token:Transfer"]],
    ["an added contract", { Token, Other: { ...Token, address: OTHER } }, ["Token:Transfer", "Other:Transfer"]],
  ])("%s fetches only its own logs", async (_, contracts, events, addresses = [TOKEN, OTHER], count = 170) => {
    const { chain, worker } = await synced(recorder());
    // The node loses the first token's logs, so only the stored ones can fill the new tables.
    const missingLogs = (await chain.logs())
      .filter(isTransfer)
      .map(({ block, logIndex }) => ({ block, logIndex, fromReceipts: true }));
    await chain.node.set({ missingLogs });
    await redeploy(worker, recorder(contracts, events));
    await worker.cycleUntilHealthy();
    expect(await expectSeen(chain, (log) => addresses.includes(log.address))).toBe(count);
  });
});

test("a reread while the start is later leaves no hole once it is earlier again", async () => {
  const chain = await eventChain();
  const worker = await chain.deploy(recorder(), NO_AUDIT);
  await sync(worker);
  await worker.redeploy(defineConfig({ sources: [recorder({ Token: { ...Token, startBlock: START + 100 } })] }));
  await worker.cycleUntilHealthy();
  await worker.command({ name: "reread" });

  await worker.redeploy(defineConfig({ sources: [recorder()] }));
  await worker.cycleUntilHealthy();
  await expectLive(worker, chain);
  await expectSeen(chain);
});

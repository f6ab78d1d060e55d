// A node that shares no code with the simulator. It knows only the commonest methods, and gives only the usual fields.
import { getAddress, numberToHex, pad } from "viem";
import { expect, inject, onTestFinished, test, vi } from "vitest";
import { defineConfig, evmEvents } from "../../../src/index.ts";
import example, { TOKEN } from "../../events/typed/example.ts";
import { clock, NOW, seconds } from "../support/clock.ts";
import { advance, deploy } from "../support/deployment.ts";
import { TRANSFER } from "./logs-support.ts";
import { erc20Abi } from "./support.ts";

const START = 20_000_000;
const HEAD = START + 400;
const url = `${inject("simulatorUrl")}/plain-node`;
const [alice, bob] = ["a1", "b0"].map((byte) => `0x${byte.repeat(20)}`);
const word = (value) => pad(numberToHex(value));
const timeOf = (block) => seconds(NOW) - 2 * (HEAD - block);

function plainNode({ repeats = 1 } = {}) {
  clock.set(NOW);
  const node = {
    head: HEAD,
    fork: Number.POSITIVE_INFINITY,
    unlogged: [],
    mints: [
      [START, alice, 5],
      [START + 150, bob, 7],
      [HEAD - 1, alice, 11],
    ],
  };
  const hashOf = (block) => word(block >= node.fork ? 2 * block : block);
  const height = (tag) => (tag === "latest" ? node.head : Number(tag));
  const logOf = ([block, to, value]) => ({
    address: TOKEN,
    topics: [TRANSFER, word(0), pad(to)],
    data: word(value),
    blockNumber: numberToHex(block),
    blockHash: hashOf(block),
    transactionHash: word(value),
    transactionIndex: "0x0",
    logIndex: "0x0",
  });
  const methods = {
    eth_chainId: () => "0x1",
    eth_blockNumber: () => numberToHex(node.head),
    eth_getCode: (address) => (getAddress(address) === TOKEN ? "0x60" : "0x"),
    eth_getBlockByNumber(tag) {
      const block = height(tag);
      if (!(block <= node.head)) return null;
      const [number, timestamp] = [block, timeOf(block)].map((value) => numberToHex(value));
      return { number, timestamp, hash: hashOf(block), parentHash: hashOf(block - 1), transactions: [] };
    },
    eth_getLogs: ({ fromBlock, toBlock }) =>
      node.mints
        .filter(([block]) => block >= height(fromBlock) && block <= height(toBlock))
        .flatMap((mint) => Array(repeats).fill(logOf(mint))),
    eth_call({ to: contract, data }, tag) {
      if (contract?.toLowerCase() !== TOKEN.toLowerCase()) return "0x";
      const own = [...node.mints, ...node.unlogged].filter(
        ([block, to]) => block <= height(tag) && data.endsWith(to.slice(2)),
      );
      return word(own.reduce((sum, [, , value]) => sum + value, 0));
    },
  };
  function answer({ id, method, params = [] }) {
    const isKnown = methods[method] && !params.some((param) => param?.blockHash);
    const error = {
      code: methods[method] ? -32602 : -32601,
      message: methods[method] ? "invalid params" : "Method not found",
    };
    return { jsonrpc: "2.0", id, ...(isKnown ? { result: methods[method](...params) } : { error }) };
  }
  const real = globalThis.fetch;
  const spy = vi.spyOn(globalThis, "fetch").mockImplementation(async (to, init) => {
    if (String(to) !== url) return real(to, init);
    const body = JSON.parse(init.body);
    return Response.json(Array.isArray(body) ? body.map(answer) : answer(body));
  });
  onTestFinished(() => spy.mockRestore());
  return node;
}

test("a first config is indexed, reconciled and rolled back", async () => {
  const node = plainNode();
  const worker = await deploy(example, { ETH_RPC_URLS: url });
  await worker.cycleUntilHealthy(2);
  expect(await worker.json("/v1/tables/account?order=-balance")).toEqual({
    items: [
      { address: alice, balance: "16" },
      { address: bob, balance: "7" },
    ],
    next: null,
    block: HEAD,
    freshness: expect.anything(),
  });
  const [{ reconciliation }] = (await worker.json("/v1/status")).sources;
  expect(reconciliation).toMatchObject({ checked: 2, mismatches: [], unchecked: [] });

  Object.assign(node, { head: HEAD + 1, fork: HEAD - 2, mints: node.mints.with(2, [HEAD, bob, 13]) });
  await advance(2);
  await worker.cycleUntilHealthy(2);
  expect((await worker.json("/v1/tables/account?balance.gte=6")).items).toEqual([{ address: bob, balance: "20" }]);
  expect(await worker.health()).toMatchObject({ status: 200, cursor: HEAD + 1, head: HEAD + 1 });
});

test("a balance that changed without a log fails health", async () => {
  const node = plainNode();
  node.unlogged = [[START + 200, bob, 1]];
  const worker = await deploy(example, { ETH_RPC_URLS: url });
  await worker.cycle();
  await worker.command({ name: "audit" });
  expect(await worker.health()).toMatchObject({ status: 503, reason: expect.stringContaining(bob) });
  expect((await worker.health()).reason).toContain(String(START + 200));
});

test.each([1, 2])("an automatic table has each log that is given %i times, and ends at endBlock", async (repeats) => {
  plainNode({ repeats });
  const endBlock = HEAD - 10;
  const contracts = { Token: { abi: erc20Abi, address: TOKEN, startBlock: START, endBlock } };
  const source = evmEvents({ id: "token", chainId: 1, rpcUrlsVar: "ETH_RPC_URLS", contracts });
  const worker = await deploy(defineConfig({ sources: [source] }), { ETH_RPC_URLS: url });
  await worker.cycleUntilHealthy(2);
  const row = (block, to, value) => ({
    block,
    logIndex: 0,
    ts: timeOf(block),
    transactionHash: word(value),
    address: TOKEN.toLowerCase(),
    from: pad("0x", { size: 20 }),
    to,
    value: String(value),
  });
  await advance(600);
  const { items, block } = await worker.json("/v1/tables/token_transfer");
  expect(items).toEqual([row(START, alice, 5), row(START + 150, bob, 7)]);
  expect(block).toBe(endBlock);
  await worker.cycleUntilHealthy(1);
  expect(await worker.health()).toMatchObject({ status: 200, cursor: endBlock });
});

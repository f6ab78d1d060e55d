import {
  type Abi,
  type AbiFunction,
  createPublicClient,
  decodeFunctionResult,
  encodeErrorResult,
  encodeFunctionData,
  encodeFunctionResult,
  type Hex,
  http,
  multicall3Abi,
  numberToHex,
  parseAbi,
  parseAbiItem,
  zeroAddress,
} from "viem";
import { afterAll, describe, expect, test } from "vitest";
import { type EvmNode, simulator } from "../../src/sim/client.ts";
import { createChain } from "../../src/sim/evm/chain.ts";
import type { NodeOptions } from "../../src/sim/evm/options.ts";
import type { ChainSpec } from "../../src/sim/evm/spec.ts";
import { startSimulator } from "../../src/sim/server.ts";
import { address, view } from "./fixtures.ts";

const MULTICALL3 = "0xcA11bde05977b3631167028862bE2a173976CA11";
const BLOCK = 21_000_000;
const HEAD = 22_000_000;

const plain = (id: string, n: number) => ({ id, address: address(n), call: view(`${id}()`), startBlock: 1 });
const spec: ChainSpec = {
  chainId: 1,
  series: [
    { ...plain("mixed", 0), call: view("mixed(uint256)", "int24, (bool, int256), uint8[2]"), args: [`${2n ** 70n}`] },
    ...["reasoned", "silent", "garbled", "heavy", "recorded"].map((id) => plain(id, 0)),
    { ...plain("unborn", 1), startBlock: HEAD },
  ],
  overrides: {
    reasoned: { reverts: [{ from: 0, reason: "paused" }] },
    silent: { reverts: [{ from: 0 }] },
    garbled: { undecodable: [{ from: 0 }] },
    heavy: { gas: 19_000_000 },
    recorded: { readings: [[BLOCK - 5, "7000"]] },
  },
  contracts: [{ address: address(0), answers: { "0x12345678": "0xabcd" } }],
};
const chain = createChain(spec);
const server = await startSimulator();
afterAll(() => server.close());

const start = (options?: NodeOptions) =>
  simulator(server.url).evmNode(spec, { frozenAt: chain.timeOf(HEAD), ...options });
const post = (node: EvmNode, body: unknown, signal: AbortSignal | null = null) =>
  fetch(node.url, { method: "POST", body: JSON.stringify(body), redirect: "manual", signal });

function callTo(id: string) {
  const series = spec.series.find((one) => one.id === id);
  if (!series) throw new Error(`no series ${id}`);
  const abi: Abi = [parseAbiItem(series.call) as AbiFunction];
  const callData = encodeFunctionData({
    abi,
    functionName: id,
    args: (series.args ?? []).map((arg) => BigInt(String(arg))),
  });
  return { abi, target: series.address as Hex, allowFailure: true, callData };
}

type SubCall = { target: Hex; allowFailure: boolean; callData: Hex };
const own = (callData: Hex): SubCall => ({ target: MULTICALL3, allowFailure: true, callData });

function multicall(calls: SubCall[], block = BLOCK, id = 1) {
  const data = encodeFunctionData({ abi: multicall3Abi, functionName: "aggregate3", args: [calls] });
  return { jsonrpc: "2.0", id, method: "eth_call", params: [{ to: MULTICALL3, data }, numberToHex(block)] };
}

async function send(node: EvmNode, body: unknown): Promise<{ result: Hex; error?: { message: string } }> {
  return (await post(node, body)).json() as never;
}

async function aggregate(node: EvmNode, calls: SubCall[]) {
  const { result } = await send(node, multicall(calls));
  return decodeFunctionResult({ abi: multicall3Abi, functionName: "aggregate3", data: result });
}

describe("a healthy node", () => {
  test("serves headers, code and balances that viem accepts", async () => {
    const client = createPublicClient({ transport: http((await start()).url, { batch: true }) });
    const [head, parent] = await Promise.all([client.getBlock(), client.getBlock({ blockNumber: BigInt(HEAD - 1) })]);
    expect(head).toMatchObject({ number: BigInt(HEAD), timestamp: BigInt(chain.timeOf(HEAD)) });
    expect(head.parentHash).toBe(parent.hash);
    expect(await client.getCode({ address: address(1) })).toBeDefined();
    expect(await client.getCode({ address: address(1), blockNumber: BigInt(HEAD - 1) })).toBeUndefined();
    expect(await client.getBalance({ address: zeroAddress })).toBeGreaterThan(0n);
  });

  test("encodes every outcome byte for byte as viem does", async () => {
    const truth = chain.truth("mixed", BLOCK);
    const [a, b, c, d, e] = truth.status === "ok" ? truth.outputs : [];
    const mixed = encodeFunctionResult({
      abi: callTo("mixed").abi,
      functionName: "mixed",
      result: [a, [b, c], [d, e]],
    });
    const paused = encodeErrorResult({ abi: parseAbi(["error Error(string)"]), args: ["paused"] });
    const cases: [SubCall, boolean, Hex][] = [
      [callTo("mixed"), true, mixed],
      [callTo("reasoned"), false, paused],
      [callTo("silent"), false, "0x"],
      [callTo("garbled"), true, "0xdeadbeef"],
      [callTo("unborn"), true, "0x"],
      [callTo("recorded"), true, numberToHex(7000, { size: 32 })],
      [{ ...callTo("mixed"), callData: "0x12345678" }, true, "0xabcd"],
      [{ ...callTo("mixed"), callData: "0x87654321" }, false, "0x"],
      [own("0x42cbb15c"), true, numberToHex(BLOCK, { size: 32 })],
      [own("0x0f28c97d"), true, numberToHex(chain.timeOf(BLOCK), { size: 32 })],
    ];
    const result = cases.map(([, success, returnData]) => ({ success, returnData }));
    expect((await send(await start(), multicall(cases.map(([call]) => call)))).result).toBe(
      encodeFunctionResult({ abi: multicall3Abi, functionName: "aggregate3", result }),
    );
  });

  test("has no Multicall3 before its deployment", async () => {
    expect((await send(await start(), multicall([callTo("recorded")], 14_353_600))).result).toBe("0x");
  });

  test("starves one sub-call of gas, or the whole call", async () => {
    const node = await start();
    const heavy = Array(3).fill(callTo("heavy"));
    const results = await aggregate(node, [...heavy, callTo("recorded")]);
    expect(results.map(({ success }) => success)).toEqual([true, true, false, true]);
    expect((await send(node, multicall([...heavy, ...heavy]))).error?.message).toBe("out of gas");
  });
});

describe("a faulty node", () => {
  const batch = [1, 2, 3].map((id) => multicall([callTo("recorded")], BLOCK, id));

  test.each<[NodeOptions, number, string | RegExp]>([
    [{ down: "http-503" }, 503, "<html>"],
    [{ down: "http-401" }, 401, /\/v2\/[0-9a-f]{32}/],
    [{ down: "redirect" }, 307, ""],
    [{ batchCap: { size: 2, style: "geth" } }, 200, /^\[\{[^{]*"id":1,.*batch too large"\}\}\]$/],
    [{ batchCap: { size: 2, style: "drpc" } }, 500, "more than 2 requests"],
    [{ rateLimit: { callsPerSecond: 0.01, style: "code-32007" } }, 200, /"result".*-32007/],
    [{ prunedBelow: { block: -128, style: "reth" } }, 200, `#${BLOCK} is pruned`],
    [{ prunedBelow: { block: HEAD, style: "empty-result" } }, 200, '"result":"0x"'],
    [{ brokenBlocks: [{ from: BLOCK, to: BLOCK, style: "http-500" }] }, 500, "Internal"],
    [{ maxResponseBytes: 1 }, 200, /"result".*response too large/],
    [{ timeoutAfterSubCalls: 0 }, 200, "execution aborted"],
    [{ stringIds: true }, 200, '"id":"1"'],
    [{ flaky: { missingItem: 1 } }, 200, /^\[\]$/],
    [{ flaky: { truncatedJson: 1 } }, 200, /[^\]]$/],
  ])("with %j answers %i, until that is cleared", async (options, status, body) => {
    const node = await start();
    const healthy = await send(node, batch);
    await node.set(options);
    const response = await post(node, batch);
    expect(response.status).toBe(status);
    expect(await response.text()).toMatch(body);
    await node.set(Object.fromEntries(Object.keys(options).map((name) => [name, null])));
    expect(await send(node, batch)).toEqual(healthy);
  });

  test.each<[NodeOptions, number, number]>([
    [{ answersFromLatest: true }, HEAD, 7000],
    [{ flaky: { wrongBlock: 1 } }, BLOCK - 7, expect.any(Number)],
    [{ lying: true }, BLOCK, 6965],
  ])("with %j reports block %i", async (options, block, value) => {
    const results = await aggregate(await start(options), [own("0x42cbb15c"), callTo("recorded")]);
    expect(results.map(({ returnData }) => Number(returnData))).toEqual([block, value]);
  });

  test("can drop a connection, or hold it until the caller gives up", async () => {
    const node = await start({ down: "drop" });
    await expect(post(node, batch)).rejects.toThrow("fetch failed");
    await node.set({ down: "hang" });
    await expect(post(node, batch, AbortSignal.timeout(50))).rejects.toThrow("timeout");
  });

  test("counts what it served and what it refused", async () => {
    const node = await start({ rateLimit: { callsPerSecond: 0.01, style: "http-429-retry-after" } });
    await send(node, batch);
    expect((await post(node, batch)).headers.get("retry-after")).toMatch(/^\d+$/);
    expect(await node.stats()).toEqual({
      requests: 2,
      refusedRequests: 1,
      calls: 6,
      refusedCalls: 3,
      hinderedRequests: 1,
      alteredAnswers: 0,
      callsByMethod: { eth_call: 6 },
      subCalls: 3,
      largestBatch: 3,
      maxInFlight: 1,
    });
    await node.resetStats();
    expect((await node.stats()).calls).toBe(0);
  });
});

import { createPublicClient, decodeEventLog, erc20Abi, http, keccak256, numberToHex, parseAbi } from "viem";
import { afterAll, expect, test } from "vitest";
import { parseEventsConfig } from "../../src/chains/evm/events/config.ts";
import { addressesAt } from "../../src/chains/evm/events/factory.ts";
import { simulator } from "../../src/sim/client.ts";
import { withEvents } from "../../src/sim/evm/logs/demo-chain.ts";
import { Ledger } from "../../src/sim/evm/logs/ledger.ts";
import { TOKEN, ZERO_ADDRESS } from "../../src/sim/evm/logs/spec.ts";
import { startSimulator } from "../../src/sim/server.ts";
import { address } from "./fixtures.ts";

const server = await startSimulator();
afterAll(() => server.close());

async function start(options = {}) {
  const activity = { firstBlock: 100, history: [{ blocks: 20, transfers: 60, pools: 2, swaps: 10 }] };
  const node = await simulator(server.url).evmNode({ chainId: 7, series: [], activity }, options);
  const client = createPublicClient({ transport: http(node.url, { retryCount: 0 }), cacheTime: 0 });
  const transfers = (toBlock = 200n) =>
    client.getContractEvents({ abi: erc20Abi, address: TOKEN, eventName: "Transfer", fromBlock: 0n, toBlock });
  return { node, client, transfers };
}

test("transfers add up to the books and to the views, at any block and after a reorg", async () => {
  const { node, client, transfers } = await start();
  await node.act("reorg", { depth: 8, stretches: [{ blocks: 9, transfers: 15 }] });
  for (const block of [105, 120]) {
    const sums = {};
    for (const { args } of await transfers(BigInt(block))) {
      sums[args.from.toLowerCase()] = (sums[args.from.toLowerCase()] ?? 0n) - args.value;
      sums[args.to.toLowerCase()] = (sums[args.to.toLowerCase()] ?? 0n) + args.value;
    }
    const { [ZERO_ADDRESS]: minted, ...balances } = sums;
    const books = (await node.act("books", block)).tokens[TOKEN];
    expect(books.totalSupply).toBe(String(-minted));
    expect(Object.keys(balances).map((holder) => BigInt(books.balances[holder]))).toEqual(Object.values(balances));
    const viewed = await client.multicall({
      multicallAddress: "0xcA11bde05977b3631167028862bE2a173976CA11",
      allowFailure: false,
      blockNumber: BigInt(block),
      contracts: Object.keys(balances).map((holder) => ({
        address: TOKEN,
        abi: erc20Abi,
        functionName: "balanceOf",
        args: [holder],
      })),
    });
    expect(viewed).toEqual(Object.values(balances));
  }
});

test("a reorg keeps the hashes linked, and the abandoned ones are unknown", async () => {
  const { node, client } = await start();
  const headers = () => Promise.all([116n, 117n, 118n].map((blockNumber) => client.getBlock({ blockNumber })));
  const before = await headers();
  await node.act("reorg", { depth: 3, stretches: [{ blocks: 4 }] });
  const after = await headers();
  expect(after.map(({ hash }, at) => hash === before[at].hash)).toEqual([true, false, false]);
  expect(after.slice(1).map(({ parentHash }) => parentHash)).toEqual([after[0].hash, after[1].hash]);
  await expect(client.getLogs({ blockHash: before[1].hash })).rejects.toThrow("unknown block");
});

test("receipts and the bloom have a log that the index has lost", async () => {
  const { node, client } = await start({ missingLogs: [{ block: 101, logIndex: 1 }] });
  const listed = await client.getLogs({ fromBlock: 101n, toBlock: 101n });
  const receipts = await client.request({ method: "eth_getBlockReceipts", params: [numberToHex(101)] });
  expect(listed.map(({ logIndex }) => logIndex)).toEqual([0, 2]);
  expect(receipts.flatMap(({ logs }) => logs.map(({ logIndex }) => Number(logIndex)))).toEqual([0, 1, 2]);

  const bloom = BigInt((await client.getBlock({ blockNumber: 101n })).logsBloom);
  for (const item of (await node.act("logs", { from: 101, to: 101 }))[1].topics) {
    const bits = [2, 6, 10].map((at) => BigInt(`0x${keccak256(item).slice(at, at + 4)}`) % 2048n);
    expect(bits.map((bit) => (bloom >> bit) & 1n)).toEqual([1n, 1n, 1n]);
  }
});

test.each([
  [{ logsCutAt: 7 }, 7],
  [{ logLagBlocks: 2 }, 54],
  [{ lagBlocks: 3 }, 51],
  [{ logsPrunedBelow: { block: 110 } }, 30],
  [{ repeatedLogs: true }, 120],
  [{ logsOnlyByHash: true }, 0],
])("with %j it lists %i of 60 transfers, and no error", async (options, count) => {
  expect(await (await start(options)).transfers()).toHaveLength(count);
});

test("a cap suggests a range that works", async () => {
  const { transfers } = await start({ logResultCap: { logs: 10, style: "reth" } });
  await expect(transfers()).rejects.toThrow("retry with the range 0-102");
  expect(await transfers(102n)).toHaveLength(9);
});

const ABI = parseAbi([
  "event Made(string indexed tag, (address[] vaults, int24 tick) made)",
  "event Opened(address market, bytes4)",
  "event Moved(address indexed who, uint8[2] sides, bytes note, bool)",
]);
const NOW = 1_800_000_000;

function demoLedger(starts, until) {
  const vaults = { address: address(1), event: ABI[0], parameter: "made.vaults" };
  const Market = {
    abi: [ABI[2]],
    address: { address: vaults, event: ABI[1], parameter: "market" },
    filter: { event: "Moved", args: { who: address(9) } },
    // Far beyond the head that the simulator would give this chain.
    startBlock: 400_000_000,
    endBlock: 400_000_020,
  };
  const config = parseEventsConfig({ id: "own", chainId: 42_161, rpcUrlsVar: "URLS", contracts: { Market } });
  const spec = withEvents({ chainId: 42_161, series: [] }, [config], starts);
  const ledger = new Ledger(spec, spec.activity);
  ledger.follow(until);
  return ledger.transactionsIn(0, ledger.head);
}

test("any config gets logs that decode, from the children of a factory's factories too", () => {
  const logs = demoLedger([NOW], NOW).flatMap(({ logs }) => logs);
  const decoded = logs.map((log) => ({ ...log, ...decodeEventLog({ abi: ABI, ...log }) }));
  const { Made, Opened, Moved } = Object.groupBy(decoded, ({ eventName }) => eventName);
  const vaults = Made.flatMap(({ args }) => addressesAt(ABI[0], args, "made.vaults"));
  expect(vaults.map((vault) => vault.toLowerCase())).toEqual(expect.arrayContaining(Opened.map((log) => log.address)));
  expect(Opened.map(({ args }) => args[0].toLowerCase())).toEqual(
    expect.arrayContaining(Moved.map((log) => log.address)),
  );
  expect(new Set(Moved.map(({ args }) => args[0].toLowerCase()))).toEqual(new Set([address(9).toLowerCase()]));
});

test("a later start of the simulation changes no earlier block", () => {
  const first = demoLedger([NOW], NOW + 600);
  const second = demoLedger([NOW, NOW + 601, NOW + 90_000], NOW + 90_060);
  expect(second.slice(0, first.length)).toEqual(first);
  expect(first.at(-1).time).toBeGreaterThan(NOW + 590);
  expect(second.at(-1).time).toBeGreaterThan(NOW + 90_050);
});

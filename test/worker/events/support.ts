// A simulated chain with a token and a factory of pools, and a Worker deployed against it.
//
//   const chain = await eventChain({ history: { blocks: 100, transfers: 300, pools: 3, swaps: 40 }, nodes: [{}, { logsCutAt: 10 }] });
//   const worker = await chain.deploy(evmEvents({ ...SOURCE, contracts: { Token: { abi: erc20Abi, address: TOKEN } } }));
//   await worker.cycleUntilHealthy();
//   await chain.mine({ transfers: 2 }, { transactions: [{ logs: [logOf(TOKEN, "event Paused(address by)", [holder(1)])] }] });
//   await chain.reorg(2, { blocks: 3, transfers: 5 });
//   expect(rows).toEqual(await chain.balances());
//
// What can be mined is in src/sim/evm/logs/spec.ts, and the nodes' faults are in options.ts beside it.
import { encodeAbiParameters, encodeEventTopics, parseAbi, parseAbiItem } from "viem";
import { defineConfig } from "../../../src/index.ts";
import { FACTORY, TOKEN, ZERO_ADDRESS } from "../../../src/sim/evm/logs/spec.ts";
import { clock, NOW, seconds } from "../support/clock.ts";
import { advance, deploy, followingClock, networks } from "../support/deployment.ts";

export { erc20Abi } from "viem";
export { FACTORY, holder, TOKEN, ZERO_ADDRESS } from "../../../src/sim/evm/logs/spec.ts";

/** The first block of the history, in which the token and the factory are deployed. */
export const START = 1_000;

/** The part of a source's config that ties it to the chain. `finalized` is 80 blocks behind the head. */
export const SOURCE = { id: "events", chainId: 1, rpcUrlsVar: "RPC_URLS" } as const;

export const factoryAbi = parseAbi([
  "event PairCreated(address indexed token0, address indexed token1, address pair, uint256 count)",
  "function allPairsLength() view returns (uint256)",
  "function allPairs(uint256) view returns (address)",
]);

export const pairCreated = factoryAbi[0];

export const pairAbi = parseAbi([
  "event Swap(address indexed sender, uint256 amount0In, uint256 amount1In, uint256 amount0Out, uint256 amount1Out, address indexed to)",
  "event Sync(uint112 reserve0, uint112 reserve1)",
  "event Mint(address indexed sender, uint256 amount0, uint256 amount1)",
  "event Transfer(address indexed from, address indexed to, uint256 value)",
  "function getReserves() view returns (uint112 reserve0, uint112 reserve1, uint32 blockTimestampLast)",
  "function token0() view returns (address)",
  "function token1() view returns (address)",
]);

/** The log of an event, given as a signature or an ABI item, with its arguments in order. */
export function logOf(address, event, values = []) {
  const item = typeof event === "string" ? parseAbiItem(event) : event;
  const where = (indexed) => (_, at) => Boolean(item.inputs[at].indexed) === indexed;
  return {
    address,
    topics: encodeEventTopics({ abi: [item], args: values.filter(where(true)) }),
    data: encodeAbiParameters(item.inputs.filter(where(false)), values.filter(where(false))),
  };
}

/**
 * A chain whose `history` (one stretch of blocks, or a list) ends now, with a node for each entry of `nodes`.
 * The head moves only when blocks are mined, unless `live` gives a stretch to repeat as the clock runs.
 * `spec` adds to the `ChainSpec`.
 */
export async function eventChain({
  history = { blocks: 200, transfers: 100, pools: 3, swaps: 30 },
  live = undefined,
  blockMs = 2_000,
  nodes: options = [{}],
  spec: more = {},
} = {}) {
  clock.set(NOW);
  const stretches = [history].flat();
  const lastBlock = stretches.reduce((block, { blocks = 1 }) => block + blocks, START - 1);
  const spec = {
    chainId: SOURCE.chainId,
    series: [],
    multicallBlock: 0,
    timeline: { genesis: { block: lastBlock, time: seconds(NOW) }, eras: [{ firstBlock: 0, blockMs }] },
    activity: { name: crypto.randomUUID(), firstBlock: START, history: stretches, live },
    ...more,
    contracts: [...[TOKEN, FACTORY].map((address) => ({ address, deployBlock: START })), ...(more.contracts ?? [])],
  };
  const addNode = async (faults = {}) => followingClock(await networks.evmNode(spec, faults));
  const nodes = await Promise.all(options.map(addNode));
  const [node] = nodes;
  const variables = { [SOURCE.rpcUrlsVar]: nodes.map(({ url }) => url).join(",") };

  /** No block is dated in the future. */
  async function catchUp(head) {
    const ahead = Math.ceil(head.time - Date.now() / 1000);
    if (ahead > 0) await advance(ahead);
    return head.block;
  }

  return {
    spec,
    node,
    nodes,
    variables,
    /** A further endpoint of this chain, which is not in `variables`. */
    addNode,
    /** Takes a config, a source or a list of sources. */
    deploy: (config, own = {}) =>
      deploy(config.sources ? config : defineConfig({ sources: [config].flat() }), { ...variables, ...own }),
    /** Mines each stretch in turn, or one empty block. Gives the new head. */
    mine: async (...mined) => catchUp(await node.act("mine", mined.length > 0 ? mined : [{}])),
    /** Mines one block with one transaction that has these logs. */
    emit: async (...logs) => catchUp(await node.act("mine", [{ transactions: [{ logs }] }])),
    /** Replaces the newest `depth` blocks with the stretches, by default with one more block, all empty. */
    reorg: async (depth, ...mined) =>
      catchUp(await node.act("reorg", { depth, stretches: mined.length > 0 ? mined : [{ blocks: depth + 1 }] })),
    head: async () => (await node.act("header")).block,
    /** `{block, hash, time}`, by default of the head. */
    header: (block) => node.act("header", block),
    /** `{block, tokens, pools}`, by default at the head. */
    books: (block) => node.act("books", block),
    /** The token's, as decimal strings by holder. */
    balances: async (block) => (await node.act("books", block)).tokens[TOKEN]?.balances ?? {},
    /** The true logs of blocks `from` to `to`, with the fields of a `RawLog` that the chain knows. */
    logs: (range = {}) => node.act("logs", range),
    /** The calls that all nodes have had, of one method or of any. */
    async calls(method) {
      const stats = await Promise.all(nodes.map((one) => one.stats()));
      return stats.reduce((sum, { calls, callsByMethod }) => sum + (method ? (callsByMethod[method] ?? 0) : calls), 0);
    },
    resetCalls: () => Promise.all(nodes.map((one) => one.resetStats())),
  };
}

/** Applies a transfer to a table of `address` and `balance`. The zero address has no row. */
export async function moveBalance(db, account, { from, to, value }) {
  for (const [address, change] of [
    [from, -value],
    [to, value],
  ]) {
    if (address === ZERO_ADDRESS) continue;
    await db
      .insert(account)
      .values({ address, balance: change })
      .onConflictDoUpdate((row) => ({ balance: row.balance + change }));
  }
}

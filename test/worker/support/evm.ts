import { expect } from "vitest";
import { defineConfig, evm } from "../../../src/index.ts";
import { createChain } from "../../../src/sim/evm/chain.ts";
import { chainFor } from "../../../src/sim/evm/from-source.ts";
import { clock, NOW, seconds } from "./clock.ts";
import { deploy, followingClock, networks } from "./deployment.ts";

export const NEWEST = "2026-12-20T12:00:00Z";
export const HOUR = 3_600;

/** Variables for a test that counts upstream calls, which the audit's random sample would blur. */
export const NO_AUDIT = { AUDIT_POINTS: "0" };

export const address = (number) => `0x${String(number).padStart(40, "0").replace(/^0/, "1")}`;

/** The block so many hours before the newest point, on the chain that `ChainSpec` describes. */
export const blockHoursAgo = (hours, spec = { chainId: 1 }) =>
  createChain({ series: [], ...spec }).blockAt(seconds(NEWEST) - hours * HOUR);

export const blocks = (oldest, newest, spec) => ({
  from: blockHoursAgo(oldest, spec),
  to: blockHoursAgo(newest, spec),
});

/** Options for a node that cannot serve those hours. It is not asked again, since retries wait in real time. */
export const withHole = (oldest, newest, variables) => ({
  nodes: [{ brokenBlocks: [{ ...blocks(oldest, newest), style: "missing-trie-node" }] }],
  variables: { RPC_MAX_RETRIES: "0", ...variables },
});

export const hoursAgo = (hours) => new Date((seconds(NEWEST) - hours * HOUR) * 1000).toISOString().replace(".000", "");

/** Three series on two contracts. */
export function tokenSeries(startBlock) {
  const common = { decimals: 18, unit: "TKN", startBlock };
  return [
    { id: "supply", address: address(1), call: "function totalSupply() view returns (uint256)", ...common },
    {
      id: "held",
      address: address(1),
      call: "function balanceOf(address) view returns (uint256)",
      args: [address(9)],
      ...common,
    },
    {
      id: "price",
      address: address(2),
      call: "function latest() view returns (uint80 round, int256 answer)",
      output: "answer",
      ...common,
      decimals: 8,
    },
  ];
}

/** A series to add to those of `tokenSeries`. */
export const lateSeries = (startBlock) => ({
  id: "late",
  address: address(3),
  call: "function f() view returns (uint256)",
  decimals: 0,
  startBlock,
});

export const sourceOf = (series, more = {}) =>
  evm({ id: "chain", chainId: 1, rpcUrlsVar: "RPC_URLS", series, ...more });

export const configOf = (series, more) => defineConfig({ sources: [sourceOf(series, more)] });

export async function nodeFor(spec, options) {
  return followingClock(await networks.evmNode(spec, options));
}

/**
 * One source with `hours` points of history, deployed against one node for each entry of `nodes`.
 * `onChain` lists series that exist on the chain without being in the config yet.
 */
export async function indexer({ hours = 100, series, onChain = [], source, chain = {}, nodes = [{}], variables } = {}) {
  clock.set(NOW);
  const chainId = source?.chainId ?? 1;
  const own = series ?? tokenSeries(blockHoursAgo(hours - 1, { chainId, ...chain }));
  const spec = chainFor(sourceOf([...own, ...onChain], source), chain);
  const handles = await Promise.all(nodes.map((options) => nodeFor(spec, options)));
  const worker = await deploy(configOf(own, source), {
    RPC_URLS: handles.map(({ url }) => url).join(","),
    ...variables,
  });
  return { worker, node: handles[0], nodes: handles, chain: createChain(spec), series: own, spec };
}

export function trueReading(chain, series, block) {
  const truth = chain.truth(series.id, block);
  if (truth.status === "ok") return String(BigInt(truth.outputs[Number(series.output)]));
  return truth.reason ? `reverted:${truth.reason}` : truth.status;
}

export async function storedPoints(worker, sourceId = worker.config.sources[0].id) {
  const rows = await worker.query(
    `SELECT key % 10000000000 AS ts, block, block_time, readings FROM tidemark_points
     WHERE key / 10000000000 = (SELECT number FROM tidemark_progress WHERE source = ?) ORDER BY key`,
    sourceId,
  );
  return rows.map(({ readings, ...row }) => ({ ...row, readings: JSON.parse(readings) }));
}

/** Compares every stored block, time and reading with what the simulator knows, and gives the instants stored. */
export async function expectTruth(worker, chain, source = worker.config.sources[0]) {
  const points = await storedPoints(worker, source.id);
  for (const point of points) {
    const block = chain.blockAt(point.ts);
    const wanted = source.series.filter(({ id, startBlock, endBlock }) => {
      const started = startBlock === null ? chain.truth(id, block).status !== "no-code" : block >= startBlock;
      return started && block <= (endBlock ?? block);
    });
    const readings = Object.fromEntries(wanted.map((series) => [series.key, trueReading(chain, series, block)]));
    const ofConfig = Object.fromEntries(
      source.series.filter(({ key }) => key in point.readings).map(({ key }) => [key, point.readings[key]]),
    );
    const [stored, truth] = [
      { ...point, readings: ofConfig },
      { ts: point.ts, block, block_time: chain.timeOf(block), readings },
    ];
    // Comparing the text first keeps tens of thousands of points quick.
    if (JSON.stringify(stored) !== JSON.stringify(truth)) expect(stored).toEqual(truth);
  }
  return points.map(({ ts }) => ts);
}

/** The newest `count` hours, oldest first. */
export const lastHours = (count, newest = seconds(NEWEST)) =>
  Array.from({ length: count }, (_, index) => newest - (count - 1 - index) * HOUR);

/** Healthy, with exactly the newest `hours` points, all of them true. */
export async function expectWhole(worker, chain, hours = 100) {
  expect(await worker.health()).toMatchObject({ status: 200, state: "live", missing: 0, reason: null });
  expect(await expectTruth(worker, chain)).toEqual(lastHours(hours));
}

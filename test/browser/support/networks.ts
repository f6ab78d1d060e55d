import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { loadConfig } from "../../../src/cli/local/bundle.ts";
import { DAY, floorTo, HOUR, nowSeconds } from "../../../src/core/time.ts";
import { simulator } from "../../../src/sim/client.ts";
import { createChain } from "../../../src/sim/evm/chain.ts";
import { chainFor } from "../../../src/sim/evm/from-source.ts";
import { spawnSimulator } from "../../../src/sim/process.ts";
import { atTheEnd, deploy, temporaryFolder } from "./site.ts";

export const MARKUP = `<img src=x onerror="alert(1)"><b>bold</b>`;

/** One page of each part of the dashboard that this config has. */
export const SECTIONS = ["loop", "loop/usd/risk", "explorer", "status"];

const START = floorTo(nowSeconds(), HOUR);

export const hoursAgo = (hours) => START - hours * HOUR;

const base = createChain({ chainId: 8453, series: [] });

export const blockHoursAgo = (hours) => base.blockAt(hoursAgo(hours));

const supplyOf = (id, digit, more) => ({
  id,
  address: `0x${digit.repeat(40)}`,
  call: "function totalSupply() view returns (uint256)",
  decimals: 18,
  startBlock: blockHoursAgo(3_000),
  ...more,
});

const SERIES = [
  supplyOf("token.supply", "1", { unit: "TKN" }),
  supplyOf("odd.supply", "2", { unit: `=${MARKUP}`, description: MARKUP }),
];

/** Loop by the day, which is all its story in 1,600 points, and beside it a chain by the hour. */
const CONFIG = `
import { defineConfig, evm, LOOP_REGISTRY, loop } from "tidemark";
const [eth, ...others] = LOOP_REGISTRY.markets;
const vaults = eth.vaults.map((vault, index) => (index === 1 ? { ...vault, name: ${JSON.stringify(MARKUP)} } : vault));
const { sources, plugins } = loop({ interval: "1d", registry: { ...LOOP_REGISTRY, markets: [{ ...eth, vaults }, ...others] } });
const base = evm({ id: "base", chainId: 8453, rpcUrlsVar: "BASE_RPC_URLS", series: ${JSON.stringify(SERIES)} });
export default defineConfig({ sources: [...sources, base], plugins });
`;

export const BLIP_DAYS_AGO = 20;

/** The newest point is the last hour that has been final for a quarter. */
const BLIP = base.blockAt(floorTo(nowSeconds() - HOUR / 4, DAY) - BLIP_DAYS_AGO * DAY + 5 * HOUR);

/** `odd.supply` reverts from 220 to 200 hours ago, and for one hour of an earlier day. */
export async function deployLoopAndBase() {
  const configFile = join(await temporaryFolder(), "tidemark.config.ts");
  await writeFile(configFile, CONFIG);
  const [{ sources }, { url, close }] = await Promise.all([loadConfig(configFile), spawnSimulator()]);
  atTheEnd(close);

  const overrides = {
    "odd.supply": {
      reverts: [
        { from: BLIP, to: BLIP, reason: "blip" },
        { from: blockHoursAgo(220), to: blockHoursAgo(200), reason: MARKUP },
      ],
    },
  };
  const nodes = await Promise.all(
    sources.map((source) => simulator(url).evmNode(chainFor(source, source.id === "base" ? { overrides } : {}))),
  );
  const endpoints = sources.map(({ endpointVariables: [name] }, index) => [name, nodes[index].url]);
  const site = await deploy(configFile, { ...Object.fromEntries(endpoints), RPC_MAX_RETRIES: "0" });
  return { site, nodes, baseNode: nodes.at(-1) };
}

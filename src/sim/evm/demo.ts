import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isEvmEvents } from "../../chains/evm/events/source.ts";
import { isEvm } from "../../chains/evm/state/source.ts";
import { nowSeconds } from "../../core/time.ts";
import type { Source } from "../../runtime/source.ts";
import type { Demo } from "../client.ts";
import { chainFor } from "./from-source.ts";
import { withEvents } from "./logs/demo-chain.ts";
import type { ChainSpec } from "./spec.ts";

/** Adds this start to the times of the earlier ones. */
function recordStart(file: string): number[] {
  const earlier: number[] = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : [];
  const starts = [...earlier, Math.max(nowSeconds(), ...earlier)];
  writeFileSync(file, JSON.stringify(starts));
  return starts;
}

/** One chain for the sources that share their endpoints. */
function specFor(sources: readonly Source[], startsFile: string): ChainSpec {
  const sampled = sources.filter(isEvm).map((source) => chainFor(source));
  const configs = sources.filter(isEvmEvents).map(({ eventsConfig }) => eventsConfig);
  const spec = {
    chainId: (sampled[0] ?? configs[0])?.chainId as number,
    series: sampled.flatMap(({ series }) => series),
    contracts: sampled.flatMap(({ contracts = [] }) => contracts),
  };
  return configs.length === 0 ? spec : withEvents(spec, configs, recordStart(startsFile));
}

export const demo: Demo = async (networks, sources, directory) => {
  const own = sources.filter((source) => isEvm(source) || isEvmEvents(source));
  const sharing = Map.groupBy(own, ({ endpointVariables }) => endpointVariables[0]);
  const endpoints = [...sharing].map(async ([variable, group]) => {
    const { url } = await networks.evmNode(specFor(group, join(directory, `${variable}-starts.json`)));
    return group.flatMap(({ endpointVariables }) => endpointVariables.map((name) => [name, url]));
  });
  return Object.fromEntries((await Promise.all(endpoints)).flat());
};

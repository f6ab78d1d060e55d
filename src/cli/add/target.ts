// The config that `add` works on, and the chain and nodes that it asks.
import { existsSync } from "node:fs";
import { uniqBy } from "es-toolkit";
import { zeroAddress } from "viem";
import { chainIdAt, type EvmSource, evm, isEvm, isEvmEvents } from "../../chains/evm/inspect.ts";
import type { Config } from "../../config.ts";
import { httpUrl, type Variables } from "../../core/settings.ts";
import { UsageError } from "../errors.ts";
import { chooseSources, onlyOne, type SourceFlags } from "../flags.ts";
import { loadConfig } from "../local/bundle.ts";
import { DEFAULT_CONFIG } from "../local/project.ts";

export interface TargetFlags extends SourceFlags {
  events?: boolean;
  config?: string;
  rpcUrl?: string;
}

export interface Target {
  file: string;
  /** Undefined outside a project. */
  config: Config | undefined;
  /** The config's sources, but for the sample, which makes way for whatever is added. */
  sources: Config["sources"];
  /** The config's sampling source for the chain, or else a placeholder that has the id for a new one. */
  source: EvmSource;
  isNew: boolean;
  rpcUrlsVar: string;
  urls: string[];
}

/** A sampling source that is never indexed, since a `Probe` can only be made from one. */
function placeholder(id: string, chainId: number, rpcUrlsVar: string): EvmSource {
  // A source cannot be empty. This series is never read.
  return evm({ id, chainId, rpcUrlsVar, series: [{ id: "none", balance: zeroAddress, decimals: 0 }] });
}

export async function chooseTarget(flags: TargetFlags, variables: Variables): Promise<Target> {
  const { rpcUrl, config: file = DEFAULT_CONFIG } = flags;
  const config = !rpcUrl || flags.config || existsSync(file) ? await loadConfig(file) : undefined;
  const all = config?.sources ?? [];
  const sources = all.filter(({ isSample }) => !isSample);
  const sampling = all.filter(isEvm);
  const others = all
    .filter(isEvmEvents)
    .map(({ eventsConfig: { id, chainId, rpcUrlsVar } }) => placeholder(id, chainId, rpcUrlsVar));
  const chains = [...sampling, ...others];

  const target = (chainId: number, known: EvmSource | undefined, urls: string[]): Target => {
    const rpcUrlsVar = known?.endpointVariables[0] ?? `CHAIN_${chainId}_RPC_URLS`;
    if (known && sources.includes(known))
      return { file, config, sources, source: known, isNew: false, rpcUrlsVar, urls };
    let id = `chain-${chainId}`;
    for (let count = 2; all.some((source) => source.id === id); count++) id = `chain-${chainId}-${count}`;
    return { file, config, sources, source: placeholder(id, chainId, rpcUrlsVar), isNew: true, rpcUrlsVar, urls };
  };

  if (rpcUrl) {
    if (!httpUrl.safeParse(rpcUrl).success) throw new UsageError("--rpc-url is not an http or https URL.");
    const chainId = await chainIdAt(rpcUrl);
    const known = chains.find((one) => one.chainId === chainId);
    return target(chainId, known, [rpcUrl]);
  }
  if (chains.length === 0) throw new UsageError(`${file} has no EVM source. Name a node with --rpc-url.`);
  // Series go into one sampling source. For a new source, only the endpoints have to be chosen.
  const byEndpoints = uniqBy(chains, ({ endpointVariables }) => endpointVariables[0]);
  const source = onlyOne(chooseSources(chains, flags, flags.events || sampling.length === 0 ? byEndpoints : sampling));
  const [variable = ""] = source.endpointVariables;
  if (!variables[variable])
    throw new UsageError(`${variable} is not set. Put it in .env, or name a node with --rpc-url.`);
  return target(source.chainId, source, source.rpcUrls(variables));
}

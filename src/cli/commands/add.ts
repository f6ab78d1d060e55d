import { existsSync } from "node:fs";
import { uniqBy } from "es-toolkit";
import { type AbiFunction, type Address, zeroAddress } from "viem";
import { z } from "zod";
import {
  addressSchema,
  chainIdAt,
  type EvmSource,
  evm,
  fetchAsset,
  isEvm,
  type Probe,
  tokenAt,
  withProbe,
} from "../../chains/evm/inspect.ts";
import { httpUrl, type Variables } from "../../core/settings.ts";
import { ERC20_VIEWS, ERC4626_VIEWS, readAbi } from "../add/abi.ts";
import { type Contract, draftSeries, fieldLines, indent, seriesLines } from "../add/draft.ts";
import { UsageError } from "../errors.ts";
import { chooseSources, onlyOne, parseFlag, type SourceFlags } from "../flags.ts";
import { loadConfig } from "../local/bundle.ts";
import { DEFAULT_CONFIG } from "../local/project.ts";
import { loadVariables } from "../local/variables.ts";
import { print, printError, report } from "../output.ts";

export interface AddFlags extends SourceFlags {
  abi?: string;
  contract?: string;
  erc20?: boolean;
  erc4626?: boolean;
  name?: string;
  config?: string;
  rpcUrl?: string;
  json?: boolean;
}

const prefixSchema = z.string().regex(/^[a-z0-9][\w.:-]{0,47}$/i, "expected up to 48 letters, digits, dots, - and _");

function chooseViews({ abi, contract, erc20, erc4626 }: AddFlags): AbiFunction[] {
  if (!abi && !erc20 && !erc4626) throw new UsageError("Say what the contract is: --abi FILE, --erc20 or --erc4626.");
  if (contract !== undefined && !abi) throw new UsageError("--contract chooses within the file that --abi names.");
  const fromFile = abi ? readAbi(abi, contract) : undefined;
  if (fromFile?.proxyHint) printError(`note: ${fromFile.proxyHint}`);
  const views = [...(fromFile?.views ?? []), ...(erc4626 ? ERC4626_VIEWS : []), ...(erc20 ? ERC20_VIEWS : [])];
  return uniqBy(views, ({ name, inputs }) => `${name}(${inputs.map(({ type }) => type)})`);
}

function newSource(chainId: number): EvmSource {
  // A source cannot be empty. This series is never read.
  const series = [{ id: "none", address: zeroAddress, call: "function none() view returns (bool)", decimals: 0 }];
  return evm({ id: `chain-${chainId}`, chainId, rpcUrlsVar: `CHAIN_${chainId}_RPC_URLS`, series });
}

/** The nodes to ask, and the source for their chain: the config's, if it has one. */
async function chooseNodes(flags: AddFlags, variables: Variables) {
  const { rpcUrl, config = DEFAULT_CONFIG } = flags;
  const needsConfig = !rpcUrl || flags.config || existsSync(config);
  const chains: EvmSource[] = needsConfig ? (await loadConfig(config)).sources.filter(isEvm) : [];
  if (rpcUrl) {
    if (!httpUrl.safeParse(rpcUrl).success) throw new UsageError("--rpc-url is not an http or https URL.");
    const chainId = await chainIdAt(rpcUrl);
    const known = chains.find((one) => one.chainId === chainId);
    return { source: known ?? newSource(chainId), urls: [rpcUrl], isNew: !known };
  }
  if (chains.length === 0) throw new UsageError(`${config} has no EVM source. Name a node with --rpc-url.`);
  const source = onlyOne(chooseSources(chains, flags));
  const [variable = ""] = source.endpointVariables;
  if (!variables[variable])
    throw new UsageError(`${variable} is not set. Put it in .env, or name a node with --rpc-url.`);
  return { source, urls: source.rpcUrls(variables), isNew: false };
}

async function inspect(probe: Probe, address: Address, flags: AddFlags, chainId: number): Promise<Contract> {
  const search = probe.deployment(address).catch((error: Error) => {
    printError(
      `note: the start block is left out, as it could not be found. Indexing needs an archive node. ${error.message}`,
    );
    return undefined;
  });
  const [token, asset, startBlock] = await Promise.all([tokenAt(probe, address), fetchAsset(probe, address), search]);
  if (startBlock === null) throw new Error(`There is no contract at ${address} on chain ${chainId}.`);
  if (flags.erc4626 && !asset) throw new Error(`${address} does not answer asset(), so it is no ERC-4626 vault.`);
  const fromSymbol = token.symbol
    ?.toLowerCase()
    .match(/[a-z0-9]+/g)
    ?.join("-");
  return { address, prefix: flags.name ?? fromSymbol ?? address.slice(0, 8).toLowerCase(), startBlock, token, asset };
}

export async function add(text: string, flags: AddFlags): Promise<void> {
  const address = parseFlag("The address", addressSchema, text) as Address;
  const name = parseFlag("--name", prefixSchema, flags.name);
  const views = chooseViews(flags);
  const variables = loadVariables();
  const { source, urls, isNew } = await chooseNodes(flags, variables);
  const { chainId } = source;
  const found = await withProbe(source, urls, variables, async (probe) =>
    draftSeries(probe, await inspect(probe, address, { ...flags, name }, chainId), views),
  );
  const lines = seriesLines(found);
  if (found.drafts.length === 0)
    throw new Error([`${address} has no view that gives a number by itself.`, ...lines].join("\n"));

  const series = found.drafts.map(({ series }) => ({ ...series, args: series.args?.map(String) }));
  report(flags, { chainId, series, leftOut: found.leftOut }, () => {
    const file = flags.config ?? DEFAULT_CONFIG;
    if (!isNew) {
      printError(`Paste these into the series of "${source.id}" in ${file}:\n`);
      return print(lines.join("\n"));
    }
    const head = { id: source.id, chainId, rpcUrlsVar: source.endpointVariables[0] };
    printError(`Paste this into the sources in ${file}, and set ${head.rpcUrlsVar} in .env:\n`);
    print(["evm({", ...indent([...fieldLines(head), "series: [", ...indent(lines), "],"]), "}),"].join("\n"));
  });
}

import { existsSync } from "node:fs";
import { kebabCase, partition, uniqBy } from "es-toolkit";
import { type AbiEvent, type AbiFunction, type Address, toEventSignature, zeroAddress } from "viem";
import { z } from "zod";
import {
  addressSchema,
  chainIdAt,
  type EvmSource,
  evm,
  fetchAsset,
  isEvm,
  isEvmEvents,
  type Probe,
  tokenAt,
  withProbe,
} from "../../chains/evm/inspect.ts";
import { httpUrl, type Variables } from "../../core/settings.ts";
import { type ContractAbi, ERC20_EVENTS, ERC20_VIEWS, ERC4626_EVENTS, ERC4626_VIEWS, readAbi } from "../add/abi.ts";
import { type Contract, draftSeries, fieldLines, indent, seriesLines } from "../add/draft.ts";
import { draftEvents, sourceLines } from "../add/events.ts";
import { UsageError } from "../errors.ts";
import { chooseSources, onlyOne, parseFlag, type SourceFlags } from "../flags.ts";
import { loadConfig } from "../local/bundle.ts";
import { DEFAULT_CONFIG } from "../local/project.ts";
import { loadVariables } from "../local/variables.ts";
import { print, printError, report } from "../output.ts";

export interface AddFlags extends SourceFlags {
  events?: boolean;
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

function readAbiFlag({ abi, contract, erc20, erc4626, events }: AddFlags): ContractAbi | undefined {
  if (!abi && !erc20 && !erc4626) throw new UsageError("Say what the contract is: --abi FILE, --erc20 or --erc4626.");
  if (contract !== undefined && !abi) throw new UsageError("--contract chooses within the file that --abi names.");
  const fromFile = abi ? readAbi(abi, contract, events ? "events" : "views") : undefined;
  if (fromFile?.proxyHint) printError(`note: ${fromFile.proxyHint}`);
  return fromFile;
}

function chooseViews(flags: AddFlags): AbiFunction[] {
  const { erc20, erc4626 } = flags;
  const fromFile = readAbiFlag(flags)?.views ?? [];
  const views = [...fromFile, ...(erc4626 ? ERC4626_VIEWS : []), ...(erc20 ? ERC20_VIEWS : [])];
  return uniqBy(views, ({ name, inputs }) => `${name}(${inputs.map(({ type }) => type)})`);
}

function chooseEvents(flags: AddFlags, fromFile: readonly AbiEvent[]): AbiEvent[] {
  const standard = [...(flags.erc4626 ? ERC4626_EVENTS : []), ...(flags.erc20 ? ERC20_EVENTS : [])];
  // Two spellings of one event would put each of its logs into two tables.
  const all = uniqBy(
    [...fromFile, ...standard],
    (event) => `${toEventSignature(event)} ${event.inputs.map(({ indexed }) => !indexed)}`,
  );
  const [anonymous, events] = partition(all, (event) => event.anonymous === true);
  for (const { name } of anonymous)
    printError(`note: ${name} is left out, as it is anonymous: its logs do not say which event they are.`);
  if (events.length === 0) throw new UsageError(`--abi names ${flags.abi}, which has no event to index.`);
  return events;
}

/** The probe takes a sampling source. */
function standIn(id: string, chainId: number, rpcUrlsVar: string): EvmSource {
  // A source cannot be empty. This series is never read.
  const series = [{ id: "none", address: zeroAddress, call: "function none() view returns (bool)", decimals: 0 }];
  return evm({ id, chainId, rpcUrlsVar, series });
}

/** The nodes to ask, and the source for their chain. `isNew` unless it is a sampling source of the config. */
async function chooseNodes(flags: AddFlags, variables: Variables) {
  const { rpcUrl, config = DEFAULT_CONFIG } = flags;
  const needsConfig = !rpcUrl || flags.config || existsSync(config);
  const { sources } = needsConfig ? await loadConfig(config) : { sources: [] };
  const sampling = sources.filter(isEvm);
  const others = sources
    .filter(isEvmEvents)
    .map(({ eventsConfig: { id, chainId, rpcUrlsVar } }) => standIn(id, chainId, rpcUrlsVar));
  const chains = [...sampling, ...others];
  const chosen = (source: EvmSource, urls: string[]) => ({
    source,
    urls,
    isNew: !sampling.includes(source),
    takenIds: sources.map(({ id }) => id),
  });

  if (rpcUrl) {
    if (!httpUrl.safeParse(rpcUrl).success) throw new UsageError("--rpc-url is not an http or https URL.");
    const chainId = await chainIdAt(rpcUrl);
    const known = chains.find((one) => one.chainId === chainId);
    return chosen(known ?? standIn(`chain-${chainId}`, chainId, `CHAIN_${chainId}_RPC_URLS`), [rpcUrl]);
  }
  if (chains.length === 0) throw new UsageError(`${config} has no EVM source. Name a node with --rpc-url.`);
  // Series go into one sampling source. For a new source, only the endpoints have to be chosen.
  const byEndpoints = uniqBy(chains, ({ endpointVariables }) => endpointVariables[0]);
  const source = onlyOne(chooseSources(chains, flags, flags.events || sampling.length === 0 ? byEndpoints : sampling));
  const [variable = ""] = source.endpointVariables;
  if (!variables[variable])
    throw new UsageError(`${variable} is not set. Put it in .env, or name a node with --rpc-url.`);
  return chosen(source, source.rpcUrls(variables));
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

async function addEvents(address: Address, flags: AddFlags): Promise<void> {
  const fromFile = readAbiFlag(flags);
  const events = chooseEvents(flags, fromFile?.events ?? []);
  const variables = loadVariables();
  const { source, urls, takenIds } = await chooseNodes(flags, variables);
  const {
    chainId,
    endpointVariables: [rpcUrlsVar = ""],
  } = source;
  const { prefix, token, startBlock } = await withProbe(source, urls, variables, (probe) =>
    inspect(probe, address, flags, chainId),
  );
  const nameInFile = kebabCase(fromFile?.name.replace(/.*:|_?abi$/gi, "") ?? "");
  const name = flags.name || token.symbol ? prefix : nameInFile || prefix;
  const draft = draftEvents({ chainId, rpcUrlsVar, address, startBlock, name, takenIds }, events);
  report(flags, draft, () => {
    const setting = variables[rpcUrlsVar] ? "" : ` Set ${rpcUrlsVar} in .env.`;
    printError(
      `Paste this into the sources in ${flags.config ?? DEFAULT_CONFIG}, and import evmEvents from "tidemark".${setting}\n`,
    );
    print(sourceLines(draft).join("\n"));
  });
}

export async function add(text: string, flags: AddFlags): Promise<void> {
  const address = parseFlag("The address", addressSchema, text) as Address;
  const name = parseFlag("--name", prefixSchema, flags.name);
  if (flags.events) return addEvents(address, { ...flags, name });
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
    const head = { id: `chain-${chainId}`, chainId, rpcUrlsVar: source.endpointVariables[0] };
    printError(`Paste this into the sources in ${file}, and set ${head.rpcUrlsVar} in .env:\n`);
    print(["evm({", ...indent([...fieldLines(head), "series: [", ...indent(lines), "],"]), "}),"].join("\n"));
  });
}

import { kebabCase, omit, partition, uniqBy } from "es-toolkit";
import { type AbiEvent, type AbiFunction, type Address, toEventSignature } from "viem";
import { z } from "zod";
import { addressSchema, fetchAsset, type Probe, tokenAt, withProbe } from "../../chains/evm/inspect.ts";
import { type ContractAbi, ERC20_EVENTS, ERC20_VIEWS, ERC4626_EVENTS, ERC4626_VIEWS, readAbi } from "../add/abi.ts";
import { type Addition, printAddition, writeAddition } from "../add/addition.ts";
import {
  block,
  type Contract,
  type Drafts,
  draftSeries,
  fieldLines,
  seriesLines,
  slugOf,
  trySeries,
} from "../add/draft.ts";
import { alreadySampledAs, refuseIndexedEvents, refuseTakenIds } from "../add/duplicates.ts";
import { draftEvents, sourceLines } from "../add/events.ts";
import { chooseTarget, type Target, type TargetFlags } from "../add/target.ts";
import { fetchPool, priceSeries, sampledSeries, volumeSeries } from "../add/uniswap.ts";
import { UsageError } from "../errors.ts";
import { parseFlag } from "../flags.ts";
import { loadVariables } from "../local/variables.ts";
import { columns, print, printError, report } from "../output.ts";

export interface AddFlags extends TargetFlags {
  abi?: string;
  contract?: string;
  erc20?: boolean;
  erc4626?: boolean;
  uniswap?: boolean;
  name?: string;
  print?: boolean;
  json?: boolean;
}

interface Job {
  address: Address;
  flags: AddFlags;
  target: Target;
  probe: Probe;
  /** False if the result is only to be printed. */
  writes: boolean;
}

interface Outcome {
  addition: Addition;
  json: object;
  /** A row for each thing that is added: its id, and what it is now. */
  summary: string[][];
}

const SAY_WHAT = "Say what the contract is: --abi FILE, --erc20 or --erc4626. Only a Uniswap pool is known by itself.";

const prefixSchema = z.string().regex(/^[a-z0-9][\w.:-]{0,47}$/i, "expected up to 48 letters, digits, dots, - and _");

function readAbiFlag({ abi, contract, erc20, erc4626, events }: AddFlags): ContractAbi | undefined {
  if (!abi && !erc20 && !erc4626) throw new UsageError(SAY_WHAT);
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

async function inspect({ probe, address, flags, target }: Job): Promise<Contract> {
  const search = probe.deployment(address).catch((error: Error) => {
    printError(
      `note: the start block is left out, as it could not be found. Indexing needs an archive node. ${error.message}`,
    );
    return undefined;
  });
  const [token, asset, startBlock] = await Promise.all([tokenAt(probe, address), fetchAsset(probe, address), search]);
  if (startBlock === null) throw new Error(`There is no contract at ${address} on chain ${target.source.chainId}.`);
  if (flags.erc4626 && !asset) throw new Error(`${address} does not answer asset(), so it is no ERC-4626 vault.`);
  const prefix = flags.name ?? slugOf(token.symbol) ?? address.slice(0, 8).toLowerCase();
  return { address, prefix, startBlock, token, asset };
}

/** The series go into the chain's sampling source, or into a new one. */
function seriesOutcome({ target, writes }: Job, found: Drafts): Outcome {
  const { id, chainId } = target.source;
  const lines = seriesLines(found, !writes);
  const head = fieldLines({ id, chainId, rpcUrlsVar: target.rpcUrlsVar });
  const placed = target.isNew
    ? { sources: block("evm({", [...head, ...block("series: [", lines, "],")], "}),"), imports: ["evm"] }
    : { series: { sourceId: id, lines }, sources: [], imports: [] };
  const series = found.drafts.map(({ series }) => ({ ...series, args: series.args?.map(String) }));
  return {
    addition: { ...placed, derived: [], ids: series.map(({ id }) => id) },
    json: { chainId, series, leftOut: found.leftOut },
    summary: found.drafts.map(({ series, now, isUnscaled }) => [
      series.id,
      `now ${now} ${isUnscaled ? "(unscaled)" : (series.unit ?? "")}`,
    ]),
  };
}

async function addViews(job: Job, views: readonly AbiFunction[]): Promise<Outcome> {
  const { address, probe, target, writes } = job;
  const found = await draftSeries(probe, await inspect(job), views);
  if (found.drafts.length === 0)
    throw new Error([`${address} has no view that gives a number by itself.`, ...seriesLines(found, true)].join("\n"));

  const duplicates = found.drafts.map(({ series }) => writes && alreadySampledAs(target, series));
  const drafts = found.drafts.filter((_, index) => !duplicates[index]);
  const already = `${target.file} has ${duplicates.filter(Boolean).join(", ")} already`;
  if (drafts.length === 0) throw new UsageError(`${already}, so there is nothing to add.`);
  if (duplicates.some(Boolean)) printError(`note: ${already}, and gets only the others.`);
  return seriesOutcome(job, { ...found, drafts });
}

function eventsSource({ address, target }: Job, name: string, { startBlock }: Contract, events: readonly AbiEvent[]) {
  const { source, rpcUrlsVar, sources } = target;
  const takenIds = sources.map(({ id }) => id);
  return draftEvents({ chainId: source.chainId, rpcUrlsVar, address, startBlock, name, takenIds }, events);
}

async function addEvents(job: Job, events: readonly AbiEvent[], nameInFile = ""): Promise<Outcome> {
  if (job.writes) refuseIndexedEvents(job.target, job.address, events);
  const contract = await inspect(job);
  const { prefix, token } = contract;
  const name = job.flags.name || token.symbol ? prefix : kebabCase(nameInFile.replace(/.*:|_?abi$/gi, "")) || prefix;
  const draft = eventsSource(job, name, contract, events);
  return {
    addition: { sources: sourceLines(draft), derived: [], imports: ["evmEvents"], ids: [draft.id] },
    json: draft,
    summary: [[draft.id, `a source of ${events.map(({ name }) => name).join(", ")}`]],
  };
}

async function addPool(job: Job): Promise<Outcome> {
  const { address, flags, probe, target } = job;
  const [contract, pool] = await Promise.all([inspect(job), fetchPool(probe, address)]);
  if (!pool) throw flags.uniswap ? new Error(`${address} is no Uniswap v2 or v3 pool.`) : new UsageError(SAY_WHAT);
  const prefix = flags.name ?? pool.name;
  const tries = sampledSeries(pool, prefix).map(async (one) => {
    const draft = await trySeries(probe, { series: { ...one, startBlock: contract.startBlock }, isUnscaled: false });
    if (typeof draft === "string") throw new Error(`${one.call} cannot be read of ${one.address}, as ${draft}.`);
    const duplicate = job.writes && alreadySampledAs(target, one);
    if (duplicate) throw new UsageError(`${target.file} has this pool already, in ${duplicate}.`);
    return draft;
  });
  const { addition, json, summary } = seriesOutcome(job, { drafts: await Promise.all(tries), leftOut: [] });

  const prices = priceSeries(pool, prefix);
  const events = pool.swap && eventsSource(job, prefix, contract, [pool.swap]);
  const volumes = Object.keys(events?.contracts ?? {}).flatMap((name) => volumeSeries(pool, prefix, name));
  if (!events) printError("note: the volume is left out, as the pool's code does not emit Uniswap's Swap event.");
  const volumeLines = volumes.flatMap(({ lines }) => lines);
  const withoutLines = <One extends { lines: string[] }>(all: One[]) => all.map((one) => omit(one, ["lines"]));
  return {
    addition: {
      series: addition.series,
      sources: [...addition.sources, ...(events ? sourceLines(events, volumeLines) : [])],
      derived: prices.flatMap(({ lines }) => lines),
      imports: [...addition.imports, ...(events ? ["evmEvents"] : []), `uniswapV${pool.version}Price`],
      ids: [...addition.ids, ...[...prices, ...volumes].map(({ id }) => id)],
    },
    json: { ...json, derived: withoutLines(prices), events: events && { ...events, series: withoutLines(volumes) } },
    summary: [...summary, ...[...prices, ...volumes].map(({ id, unit }) => [id, unit ? `in ${unit}` : ""])],
  };
}

/** Reads the files that the flags name, so that a fault in them is found before any node is asked. */
function chooseWork(flags: AddFlags): (job: Job) => Promise<Outcome> {
  if (flags.events) {
    const fromFile = readAbiFlag(flags);
    const events = chooseEvents(flags, fromFile?.events ?? []);
    return (job) => addEvents(job, events, fromFile?.name);
  }
  if (!isDescribed(flags)) return addPool;
  const views = chooseViews(flags);
  return (job) => addViews(job, views);
}

const isDescribed = ({ abi, contract, erc20, erc4626, events }: AddFlags): boolean =>
  Boolean(abi || contract || erc20 || erc4626 || events);

export async function add(text: string, given: AddFlags): Promise<void> {
  const address = parseFlag("The address", addressSchema, text) as Address;
  const flags = { ...given, name: parseFlag("--name", prefixSchema, given.name) };
  const work = chooseWork(flags);
  const variables = loadVariables();
  const target = await chooseTarget(flags, variables).catch((error: unknown) => {
    const isBare = error instanceof UsageError && !isDescribed(flags) && !flags.uniswap;
    throw isBare ? new UsageError(`${error.message}\n${SAY_WHAT}`) : error;
  });
  const { file, config, source, urls, rpcUrlsVar } = target;
  const writes = config !== undefined && !flags.print && !flags.json;
  const { addition, json, summary } = await withProbe(source, urls, variables, (probe) =>
    work({ address, flags, target, probe, writes }),
  );

  if (writes) refuseTakenIds(target, addition.ids);
  if (!writes) report(flags, json, () => printAddition(file, addition));
  else if (await writeAddition(file, config, addition)) {
    print(`Added to ${file}:\n${columns(summary.map((row) => ["", ...row]))}`);
    const sample = config.sources.find(({ isSample }) => isSample);
    if (sample) printError(`note: the sample source, "${sample.id}", is left out from now on. You can delete it.`);
  }
  if (!variables[rpcUrlsVar] && !flags.json) printError(`Set ${rpcUrlsVar} in .env.`);
}

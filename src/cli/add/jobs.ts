// What `tidemark add` makes of a contract's views, of its events, and of a Uniswap pool.
import { kebabCase, omit } from "es-toolkit";
import type { AbiEvent, AbiFunction, Address } from "viem";
import { fetchAsset, type Probe, tokenAt } from "../../chains/evm/inspect.ts";
import { UsageError } from "../errors.ts";
import { printError } from "../output.ts";
import type { Addition } from "./addition.ts";
import { block, type Contract, type Drafts, draftSeries, fieldLines, seriesLines, slugOf, trySeries } from "./draft.ts";
import { alreadySampledAs, refuseIndexedEvents } from "./duplicates.ts";
import { draftEvents, sourceLines } from "./events.ts";
import { type AddFlags, SAY_WHAT } from "./flags.ts";
import type { Target } from "./target.ts";
import { fetchPool, priceSeries, sampledSeries, volumeSeries } from "./uniswap.ts";

export interface Job {
  address: Address;
  flags: AddFlags;
  target: Target;
  probe: Probe;
  /** False if the result is only to be printed. */
  writes: boolean;
}

export interface Outcome {
  addition: Addition;
  json: object;
  /** A row for each thing that is added: its id, and what it is now. */
  summary: string[][];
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

export async function addViews(job: Job, views: readonly AbiFunction[]): Promise<Outcome> {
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

export async function addEvents(job: Job, events: readonly AbiEvent[], nameInFile = ""): Promise<Outcome> {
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

export async function addPool(job: Job): Promise<Outcome> {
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

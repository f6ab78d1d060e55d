/** A chain as it truly is, before any node reports it. Pure, so tests in workerd can import it. */
import { groupBy } from "es-toolkit";
import { derive, uniform } from "../random.ts";
import { bare, type Output, parseCall } from "./abi.ts";
import { callView, keepsBooks } from "./logs/contracts.ts";
import { madeUpViews } from "./logs/made-up.ts";
import type { State } from "./logs/state.ts";
import { loopModels } from "./loop/series.ts";
import type { Model, Moment, Truth } from "./model.ts";
import { networkOf } from "./networks.ts";
import { withOverride } from "./overrides.ts";
import { type ChainSpec, covers } from "./spec.ts";
import { createTimeline, type Timeline } from "./timeline.ts";
import { walk } from "./walk.ts";

export type { Truth };

export const MULTICALL3 = "ca11bde05977b3631167028862be2a173976ca11";

const DEFAULT_GAS = 30_000;
const WEEK = 7 * 86_400;
const DEPLOYED_BY = Date.parse("2026-12-01") / 1000;

/** One calldata at one address. */
export interface Callable {
  gas: number;
  /** How outputs become return data, if not as one word each. */
  encode?(outputs: readonly Output[]): string;
  at(moment: Moment): Truth | { status: "fixed"; data: string };
}

/** Addresses and calldata are lower-case hex without a prefix. */
export interface Chain extends Timeline {
  truth(seriesId: string, block: number): Truth;
  momentOf(block: number): Moment;
  hasBlock(height: number): boolean;
  /** The highest block at or below the height. */
  blockUpTo(height: number): number;
  hasCode(address: string, block: number): boolean;
  resolve(address: string, calldata: string): Callable;
}

/** `state` is that of the contracts which the chain's transactions have made. */
export function createChain(spec: ChainSpec, state?: State): Chain {
  const timeline = createTimeline(spec);
  const seed = derive(spec.seed ?? 0, `state ${spec.chainId}`);
  const deployBlocks = planDeployments(spec, timeline, seed);
  const deployBlockOf = (address: string): number => deployBlocks.get(address) ?? (spec.activity?.views ? 0 : Infinity);
  const contracts = new Map(spec.contracts?.map((contract) => [bare(contract.address), contract]));
  const existence = (address: string) => {
    const [deployBlock, destroyed] = [deployBlockOf(address), contracts.get(address)?.destroyed];
    const isDeployed = (block: number) =>
      block >= deployBlock || state?.find(`0x${address}`, "deployed", block) !== undefined;
    return (block: number) => isDeployed(block) && !destroyed?.some((range) => covers(range, block));
  };
  const emptyHeights = new Set(spec.emptyHeights);
  const blockUpTo = (height: number): number => (emptyHeights.has(height) ? blockUpTo(height - 1) : height);
  const loop = loopModels(spec.series, seed, ({ address, startBlock }) =>
    timeline.millisOf(startBlock ?? deployBlockOf(bare(address))),
  );

  const models = new Map<string, Model>();
  const callables = new Map<string, Callable>();
  const calls = spec.series.map((series) => ({ ...series, ...parseCall(series) }));
  for (const [key, alike] of Object.entries(groupBy(calls, (call) => bare(call.address) + call.calldata))) {
    const { address, outputs, encode, decimals } = alike[0] as (typeof calls)[number];
    const overrides = alike.flatMap(({ id }) => spec.overrides?.[id] ?? []);
    const modelled = alike.map(({ id }) => loop.get(id)).find(Boolean);
    const model = overrides.reduce(
      (inner, override) => withOverride(inner, outputs, override),
      modelled ?? walk(derive(seed, key), outputs, decimals),
    );
    const at = whileExists(existence(bare(address)), model);
    callables.set(key, { gas: overrides.find(({ gas }) => gas)?.gas ?? DEFAULT_GAS, encode, at });
    for (const { id } of alike) models.set(id, at);
  }
  for (const { address, answers = {} } of spec.contracts ?? []) {
    for (const [calldata, data] of Object.entries(answers)) {
      const at = whileExists(existence(bare(address)), () => ({ status: "fixed", data: bare(data) }) as const);
      callables.set(bare(address) + bare(calldata), { gas: DEFAULT_GAS, at });
    }
  }

  const madeUp = madeUpViews(spec.activity?.views ?? []);
  function answerView(books: State, address: string, calldata: string, block: number): string | undefined {
    const known = callView(books, `0x${address}`, calldata, block);
    const isBetterKnown = known && (keepsBooks(books, `0x${address}`) || BigInt(`0x${known}`) !== 0n);
    return isBetterKnown ? known : (madeUp(address, calldata) ?? known);
  }

  const momentOf = (block: number): Moment => ({ block, ms: timeline.millisOf(block) });
  return {
    ...timeline,
    blockAt: (time) => blockUpTo(timeline.blockAt(time)),
    blockUpTo,
    hasBlock: (height) => !emptyHeights.has(height),
    momentOf,
    truth(seriesId, block) {
      const model = models.get(seriesId);
      if (!model) throw new Error(`The simulated chain has no series "${seriesId}"`);
      return model(momentOf(block));
    },
    hasCode: (address, block) => existence(address)(block) && !contracts.get(address)?.precompile,
    resolve: (address, calldata) =>
      callables.get(address + calldata) ?? {
        gas: DEFAULT_GAS,
        at: whileExists(existence(address), ({ block }) => {
          const data = state && answerView(state, address, calldata, block);
          return data ? { status: "fixed", data } : { status: "reverted", reason: null };
        }),
      },
  };
}

function whileExists<Answer>(
  exists: (block: number) => boolean,
  answer: (moment: Moment) => Answer,
): (moment: Moment) => Answer | Truth {
  return (moment) => (exists(moment.block) ? answer(moment) : { status: "no-code" });
}

function planDeployments(spec: ChainSpec, timeline: Timeline, seed: number): Map<string, number> {
  const blocks = new Map<string, number>();
  for (const [address, series] of Object.entries(groupBy(spec.series, (one) => bare(one.address)))) {
    const overridden = series.flatMap(({ id }) => spec.overrides?.[id]?.deployBlock ?? []);
    const stated = overridden.length > 0 ? overridden : series.flatMap((one) => one.startBlock ?? []);
    const seeded = timeline.blockAt(DEPLOYED_BY - WEEK * (2 + 4 * uniform(derive(seed, address), 0)));
    blocks.set(address, stated.length > 0 ? Math.min(...stated) : Math.max(0, seeded));
  }
  for (const { address, deployBlock } of spec.contracts ?? []) {
    blocks.set(bare(address), deployBlock ?? blocks.get(bare(address)) ?? 0);
  }
  const { multicallBlock = networkOf(spec.chainId).multicallBlock } = spec;
  return blocks.set(MULTICALL3, multicallBlock ?? Infinity);
}

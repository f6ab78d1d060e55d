/** A chain on which events sources find a history, and new events as they watch. */
import { uniq, windowed } from "es-toolkit";
import type { Abi, AbiFunction } from "viem";
import type { EventsConfig } from "../../../chains/evm/events/config.ts";
import { DAY, HOUR } from "../../../core/time.ts";
import type { ChainSpec, SimSeries } from "../spec.ts";
import { createTimeline } from "../timeline.ts";
import { type Flow, namedAddresses, planFlows, trafficOf } from "./plan.ts";
import type { Stretch } from "./spec.ts";

/** Shared among the flows. */
const PAST_TRANSACTIONS = 40_000;
/** How long ago a contract without a start block was deployed. */
const AGE = 30 * DAY;

/**
 * The chain is busy for a while after each start and quiet otherwise, so that a start after months has little to
 * catch up on. Each gives the seconds between a flow's transactions.
 */
const BUSY = { lasts: 2 * HOUR, every: 6 };
const QUIET = { every: HOUR };
/** Live traffic repeats after so many transactions of each flow. */
const TURNS = 50;

/** The past up to `head`, cut wherever a flow starts or ends. */
function pastStretches(flows: (Flow & { from: number })[], head: number): Stretch[] {
  const ranges = flows.map((flow) => ({ flow, from: flow.from, until: Math.min(flow.endBlock ?? head, head) + 1 }));
  const cuts = uniq([...ranges.flatMap(({ from, until }) => [from, until]), head + 1]).sort((a, b) => a - b);
  return (windowed(cuts, 2) as [number, number][]).map(([from, until]) => ({
    blocks: until - from,
    also: ranges
      .filter((range) => range.from <= from && until <= range.until)
      .map((range) => {
        const length = range.until - range.from;
        const perBlock = Math.min(PAST_TRANSACTIONS / flows.length / length, 10);
        return trafficOf(range.flow, Math.ceil(perBlock * (until - from)));
      }),
  }));
}

/** `starts` are the Unix times at which the simulation has been started. A later one changes no earlier block. */
export function withEvents(spec: ChainSpec, configs: readonly EventsConfig[], starts: readonly number[]): ChainSpec {
  const [firstStart = 0] = starts;
  const planned = planFlows(configs);
  const latestStart = Math.max(0, ...planned.map(({ startBlock }) => startBlock ?? 0));
  // The real chain may have far more blocks than the simulator would give it.
  const isTooShort = latestStart >= createTimeline(spec).blockAt(firstStart);
  const timeline = isTooShort ? { genesis: { block: latestStart, time: firstStart - AGE } } : spec.timeline;
  const { blockAt } = createTimeline({ ...spec, timeline });

  const [head, aged] = [blockAt(firstStart), blockAt(firstStart - AGE)];
  const defaultStarts = planned.map(({ startBlock, endBlock }) => startBlock ?? (endBlock ?? head) - (head - aged));
  const deployBlock = Math.max(0, Math.min(aged, ...defaultStarts));
  const flows = planned.map((flow) => ({ ...flow, from: flow.startBlock ?? deployBlock }));

  const phase = (time: number, { every }: { every: number }) => ({
    from: blockAt(time) + 1,
    blocks: Math.ceil((every * TURNS * (head - aged)) / AGE),
    also: flows.map((flow) => trafficOf(flow, TURNS)),
  });
  const live = starts.flatMap((time, index) => {
    const endsAt = time + BUSY.lasts;
    return [phase(time, BUSY), ...(endsAt < (starts[index + 1] ?? Infinity) ? [phase(endsAt, QUIET)] : [])];
  });

  const abis = configs.flatMap(({ contracts }) => Object.values(contracts).flatMap(({ abi }) => abi as Abi));
  const views = abis.filter((item): item is AbiFunction => item.type === "function" && item.outputs?.length > 0);
  const deployed = namedAddresses(configs).map((address) => {
    const sampled = spec.series.filter((series) => series.address.toLowerCase() === address);
    return { address, deployBlock: Math.min(deployBlock, ...sampled.flatMap(({ startBlock }) => startBlock ?? [])) };
  });
  // The token's own books answer these, so that tables made from its transfers agree with it.
  const isOfToken = ({ address, call }: SimSeries) =>
    /^function (balanceOf|totalSupply)\(/.test(call) &&
    flows.some((flow) => "token" in flow && flow.token === address.toLowerCase());
  return {
    ...spec,
    timeline,
    series: spec.series.filter((series) => !isOfToken(series)),
    contracts: [...(spec.contracts ?? []), ...deployed],
    activity: {
      firstBlock: Math.min(...flows.map(({ from }) => from)),
      history: pastStretches(flows, head),
      live,
      views,
    },
  };
}

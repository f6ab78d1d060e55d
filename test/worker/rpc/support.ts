import { expect } from "vitest";
import { seconds } from "../support/clock.ts";
import { expectTruth, expectWhole, HOUR, indexer, lastHours, NEWEST } from "../support/evm.ts";

export const INDEX_ONLY = { steps: ["index"] };

/** The instant so many hours before the newest point. */
export const hour = (ago) => seconds(NEWEST) - ago * HOUR;

/** Deploys, and gives the source one go at its work. */
export async function indexed(options) {
  const setUp = await indexer(options);
  await setUp.worker.cycle(INDEX_ONLY);
  return { ...setUp, stats: await Promise.all(setUp.nodes.map((node) => node.stats())) };
}

/** Indexes through whatever faults the nodes have, and expects the rows of a clean run within so many cycles. */
export async function survives(options, cycles = 1) {
  const setUp = await indexer(options);
  const { worker, chain, nodes } = setUp;
  for (let left = cycles; left > 0 && (await worker.health()).missing !== 0; left--) await worker.cycle(INDEX_ONLY);
  await expectWhole(worker, chain, options.hours);
  return { ...setUp, stats: await Promise.all(nodes.map((node) => node.stats())) };
}

/** Unhealthy for the reason given, with only true rows, at exactly the hours that `isStored` picks. */
export async function expectPartial({ worker, chain }, reason, isStored, hours = 100) {
  expect(await worker.health()).toMatchObject({ status: 503, reason: expect.stringMatching(reason) });
  expect(await expectTruth(worker, chain)).toEqual(lastHours(hours).filter(isStored));
}

export const none = () => false;

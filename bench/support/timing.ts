import { setTimeout as sleep } from "node:timers/promises";

export async function secondsFor(work: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await work();
  return (performance.now() - startedAt) / 1000;
}

/** The sample that `share` of them do not exceed: 0.5 gives the median. */
export function percentile(samples: readonly number[], share: number): number {
  return samples.toSorted((a, b) => a - b)[Math.ceil(samples.length * share) - 1] ?? Number.NaN;
}

/** The median time of the work in ms, done one at a time, after a fifth as many to warm up. */
export async function medianMs(work: () => Promise<unknown>, times = 50): Promise<number> {
  const warmUps = Math.floor(times / 5);
  const samples: number[] = [];
  while (samples.length < warmUps + times) samples.push((await secondsFor(work)) * 1000);
  return percentile(samples.slice(warmUps), 0.5);
}

/** Waits for something to come true, and gives what it came to. */
export async function until<Result>(check: () => Promise<Result>, maxSeconds = 300): Promise<NonNullable<Result>> {
  for (const deadline = performance.now() + maxSeconds * 1000; performance.now() < deadline; await sleep(50)) {
    const result = await check();
    if (result) return result;
  }
  throw new Error(`After ${maxSeconds} s this has not come true: ${check}`);
}

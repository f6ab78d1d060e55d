import { range } from "es-toolkit";
import { afterAll, describe, expect, inject, test } from "vitest";

import { soak } from "./soak/run.ts";
import { KEPT, WORLDS } from "./soak/worlds.ts";

/** Such as `17`, `200-299` or `4,9,20-30`. */
const asked = inject("soakSeeds")
  ?.split(",")
  .map((part) => part.split("-").map(Number))
  .flatMap(([first, last = first]) => range(first, last + 1));

const worldOf = (seed) => WORLDS[seed % WORLDS.length];

const tally = {};

afterAll(() => console.log("Tally:", JSON.stringify(tally)));

for (const seed of asked ?? [...range(1, 11), ...KEPT]) {
  // The first seeds give each kind of source one turn. Seeds that are asked for always run.
  const tags = seed <= WORLDS.length || asked ? [] : ["slow"];
  test(`seed ${seed}, ${worldOf(seed).name}`, { tags, timeout: 600_000 }, async ({ onTestFailed }) => {
    const trace = [];
    if (asked?.length === 1) onTestFailed(() => console.log(trace.join("\n")));
    await soak(seed, worldOf(seed), { tally, trace });
  });
}

describe.skipIf(asked)("a seed fixes every operation and its time", { tags: "slow", timeout: 600_000 }, () => {
  async function traceOf(seed, world) {
    const trace = [];
    await soak(seed, world, { trace });
    return trace;
  }

  /** Holds the thread up at moments that no seed fixes, as a busy machine does. */
  async function underLoad(run) {
    const [now, random] = [performance.now.bind(performance), Math.random];
    const timer = setInterval(() => {
      for (let rounds = random() * 300_000; rounds > 0; rounds--) now();
    }, 23);
    return run().finally(() => clearInterval(timer));
  }

  test.for(WORLDS)("of $name, also under load", async (world) => {
    const first = await traceOf(11, world);
    expect(first.length).toBeGreaterThan(300);
    expect(await underLoad(() => traceOf(11, world))).toEqual(first);
  });

  test("and another seed gives others", async () => {
    expect(await traceOf(11, WORLDS[1])).not.toEqual(await traceOf(12, WORLDS[1]));
  });
});

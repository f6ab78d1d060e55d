import { afterAll, beforeAll, inject, test, vi } from "vitest";

import { soak } from "./soak/run.ts";
import { KEPT, WORLDS } from "./soak/worlds.ts";
import { hastenTimers } from "./support/timers.ts";

/** `SOAK_SEEDS` is a count, or a range such as `200-299`. */
const [first, last] = (inject("soakSeeds") ?? "12").match(/^(?:(\d+)-)?(\d+)$/).slice(1);
const asked = Array.from({ length: last - (first ?? 1) + 1 }, (_, index) => Number(first ?? 1) + index);
const seeds = [...asked.map((seed) => [seed, WORLDS[seed % WORLDS.length]]), ...(first ? [] : KEPT)];

const tally = {};

beforeAll(() => {
  // Back-offs and timeouts pass twenty times as fast, and the errors that every run logs are not news.
  hastenTimers();
  vi.spyOn(console, "error").mockImplementation(() => {});
});

afterAll(() => console.log(`${seeds.length} seeds:`, JSON.stringify(tally)));

for (const [seed, world] of seeds) {
  // The first seeds give each kind of source one turn. Seeds that are asked for by name always run.
  const tags = seed <= WORLDS.length || inject("soakSeeds") ? [] : ["slow"];
  test(`seed ${seed}, ${world.name}`, { tags }, () => soak(seed, world, tally));
}

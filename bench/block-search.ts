import { range } from "es-toolkit";
import { sequence } from "../src/sim/random.ts";
import type { Benchmark } from "./support/benchmark.ts";
import { FAMILIES } from "./support/chain-families.ts";
import { searchCost } from "./support/search-cost.ts";

const TARGETS: Partial<Record<string, number>> = { "BNB Chain": 3, Ethereum: 1.8, "a 0.25 s chain with bursts": 3.5 };

/** From a year, nearly all of it in BNB Chain's fastest era, to more than two, which pass through all four. */
const HOURS = { least: 8_000, most: 20_000 };

export default {
  title: "Finding blocks, on chains drawn at random",
  order: 3,
  async *run({ quick }) {
    for (const [name, draw] of Object.entries(FAMILIES)) {
      const costs: number[] = [];
      for (const seed of range(quick ? 1 : 10)) {
        const random = sequence(seed + 1);
        const hours = quick ? HOURS.least : Math.round(HOURS.least + random() * (HOURS.most - HOURS.least));
        costs.push((await searchCost(draw(random), hours)).callsPerPoint);
      }
      const what = `On ${name}: RPC calls a point, the worst of ${costs.length}`;
      yield { what, value: Math.max(...costs), unit: "calls", atMost: TARGETS[name] };
    }
  },
} satisfies Benchmark;

// Apart from `scale`, since sampling forces collections that take the longer the more is held.
import type { Benchmark } from "./support/benchmark.ts";
import { peakMegabytes } from "./support/memory.ts";
import { describe, firstCycle, growths } from "./support/shapes.ts";

export default {
  title: "Ten times the size: the isolate's memory in a first cycle of sources × series × points",
  order: 4.1,
  async *run(bench) {
    for (const { name, large } of growths(bench)) {
      const { value } = await firstCycle(bench, large, peakMegabytes);
      yield { what: `${name}: ${describe(large)}`, value, unit: "MB", atMost: 128 };
    }
  },
} satisfies Benchmark;

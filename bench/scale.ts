import type { Benchmark } from "./support/benchmark.ts";
import { describe, firstCycle, growths } from "./support/shapes.ts";
import { secondsFor } from "./support/timing.ts";

export default {
  title: "Ten times the size: a first cycle of sources × series × points, with no latency",
  order: 4,
  async *run(bench) {
    for (const { name, small, large } of growths(bench)) {
      const before = await firstCycle(bench, small, (_, work) => secondsFor(work));
      const after = await firstCycle(bench, large, (_, work) => secondsFor(work));
      yield { what: `${name}: ${describe(large)}`, value: after.value, unit: "s" };
      const growth = after.value / before.value;
      yield { what: `${name}: time over that of ${describe(small)}`, value: growth, unit: "×", atMost: 10 };
      yield { what: `${name}: \`/health\``, value: after.healthMs, unit: "ms", atMost: 10 };
    }
  },
} satisfies Benchmark;

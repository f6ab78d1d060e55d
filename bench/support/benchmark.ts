import type { SimulatorClient } from "../../src/sim/client.ts";

/** One line of the table. Whether it meets its target is worked out, never stated. */
export interface Row {
  what: string;
  value: number;
  /** Such as "points/s", "ms" or "%". */
  unit: string;
  atLeast?: number;
  atMost?: number;
}

export interface Bench {
  /** The simulator, which runs in a process of its own. */
  networks: SimulatorClient;
  /** Asks for small sizes, to try a benchmark out. Such figures are never published. */
  quick: boolean;
}

/** The default export of each `bench/<name>.ts`. It throws if what it timed gave a wrong result. */
export interface Benchmark {
  /** Heads its rows in the table. */
  title: string;
  /** Its place in the table; those without one come last, by name. */
  order?: number;
  /** It gets a simulator of its own. One that holds such chains answers more slowly, and would hold up later benchmarks. */
  hasLargeChains?: boolean;
  run(bench: Bench): AsyncIterable<Row>;
}

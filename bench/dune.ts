import type { Benchmark } from "./support/benchmark.ts";
import { duneNode } from "./support/dune-node.ts";
import { loopHistory } from "./support/loop-history.ts";
import { onDemand, startWorker } from "./support/worker.ts";

export default {
  title: "Dune export",
  async *run(bench) {
    const { config, endpoints, onePointShort, copyOfState } = await loopHistory(bench);
    const { dune, access } = await duneNode(bench);
    const variables = { ...endpoints, ...onePointShort, ...access, ...onDemand() };
    await using worker = await startWorker({ config, variables, state: copyOfState() });
    const exportOnce = async () => {
      const { seconds = 0, report = {} } = (await worker.cycle({ steps: ["export-dune"] })).steps[0] ?? {};
      return { seconds, rows: report.rows ?? 0 };
    };

    const { rows, seconds } = await exportOnce();
    const { credits, bytes } = await dune.stats();
    if (rows === 0) throw new Error("Nothing was sent.");
    yield { what: `All of Loop's history: ${rows.toLocaleString("en")} rows`, value: rows / seconds, unit: "rows/s" };
    yield { what: "CSV sent for it", value: bytes / 1e6, unit: "MB" };
    yield { what: "Credits for it, by Dune's published prices", value: credits, unit: "credits" };

    const idle = await exportOnce();
    if (idle.rows > 0) throw new Error(`${idle.rows} rows were sent twice.`);
    yield { what: "An export with nothing new", value: idle.seconds * 1000, unit: "ms" };
  },
} satisfies Benchmark;

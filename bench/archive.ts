import { strictEqual } from "node:assert";
import { sumBy } from "es-toolkit";
import type { ArchiveManifest } from "../src/server/routes/archive.ts";
import type { Benchmark } from "./support/benchmark.ts";
import { loopHistory } from "./support/loop-history.ts";
import { peakMegabytes } from "./support/memory.ts";
import { secondsFor } from "./support/timing.ts";
import { type BenchWorker, onDemand, startWorker } from "./support/worker.ts";

async function archive(worker: BenchWorker): Promise<void> {
  strictEqual((await worker.cycle({ steps: ["archive"] })).steps[0]?.error, null);
}

export default {
  title: "Archiving Loop's whole history as Parquet",
  order: 3.5,
  async *run(bench) {
    const { config, endpoints, copyOfState } = await loopHistory(bench);
    const start = () => startWorker({ config, state: copyOfState(), variables: { ...endpoints, ...onDemand() } });
    {
      await using worker = await start();
      const seconds = await secondsFor(() => archive(worker));
      const files = (await worker.json<ArchiveManifest>("/archive/manifest.json")).tables.observations?.files ?? [];
      const rows = sumBy(files, (file) => file.rows);
      yield { what: `${rows.toLocaleString("en")} observations into ${files.length} files`, value: seconds, unit: "s" };
      yield { what: "Bytes for each", value: sumBy(files, (file) => file.bytes) / rows, unit: "" };
      yield { what: "`/archive/manifest.json`", value: await worker.latency("/archive/manifest.json", 20), unit: "ms" };
    }
    // Sampling slows the work, so it gets a run of its own.
    await using worker = await start();
    yield { what: "Peak memory", value: await peakMegabytes(worker, () => archive(worker)), unit: "MB", atMost: 128 };
  },
} satisfies Benchmark;

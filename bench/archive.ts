import { deepStrictEqual, strictEqual } from "node:assert";
import { sumBy } from "es-toolkit";
import { parquetReadObjects } from "hyparquet";
import { isoTime } from "../src/core/time.ts";
import type { ArchiveManifest } from "../src/server/routes/archive.ts";
import type { CoverageReport } from "../src/server/routes/coverage.ts";
import type { Benchmark } from "./support/benchmark.ts";
import { loopHistory } from "./support/loop-history.ts";
import { peakMegabytes } from "./support/memory.ts";
import { secondsFor } from "./support/timing.ts";
import { type BenchWorker, onDemand, startWorker } from "./support/worker.ts";

const MANIFEST = "/archive/manifest.json";

const archive = (worker: BenchWorker) => worker.cycle({ steps: ["archive"] });

const filesOf = async (worker: BenchWorker) =>
  (await worker.json<ArchiveManifest>(MANIFEST)).tables.observations?.files ?? [];

/** Throws unless the archive has a row for each stored point, and its largest file gives a series as the API does. */
async function checkArchive(worker: BenchWorker): Promise<void> {
  const files = await filesOf(worker);
  const { series } = await worker.json<CoverageReport>("/v1/coverage");
  const stored = series.flatMap((one) => one.stored);
  strictEqual(
    sumBy(files, ({ rows }) => rows),
    sumBy(stored, ({ count }) => count),
  );

  const { url } = files.reduce((a, b) => (b.rows > a.rows ? b : a));
  const rows = await parquetReadObjects({ file: await (await worker.fetch(url)).arrayBuffer() });
  const id = rows.at(-1)?.series_id;
  const archived = rows
    .filter((row) => row.series_id === id)
    .map(({ ts, block, status, raw, value_text }) => {
      return { ts: isoTime(ts.getTime() / 1000), block: Number(block), status, raw, value: value_text };
    });
  const query = `from=${archived[0]?.ts}&limit=${archived.length}`;
  deepStrictEqual(archived, (await worker.json<{ points: unknown[] }>(`/v1/series/${id}?${query}`)).points);
}

export default {
  title: "Archiving Loop's whole history as Parquet",
  order: 3.5,
  async *run(bench) {
    const { config, endpoints, copyOfUnarchivedState } = await loopHistory(bench);
    const start = () =>
      startWorker({ config, state: copyOfUnarchivedState(), variables: { ...endpoints, ...onDemand() } });
    {
      await using worker = await start();
      strictEqual((await filesOf(worker)).length, 0);
      const seconds = await secondsFor(() => archive(worker));
      await checkArchive(worker);
      const files = await filesOf(worker);
      const rows = sumBy(files, (file) => file.rows);
      yield { what: `${rows.toLocaleString("en")} observations into ${files.length} files`, value: seconds, unit: "s" };
      yield { what: "Bytes for each", value: sumBy(files, (file) => file.bytes) / rows, unit: "bytes" };
      yield { what: "Archiving with nothing new", value: await secondsFor(() => archive(worker)), unit: "s" };
      yield { what: `\`${MANIFEST}\``, value: await worker.latency(MANIFEST, 20), unit: "ms" };
    }
    // Sampling slows the work, so it gets a run of its own.
    await using worker = await start();
    yield { what: "Peak memory", value: await peakMegabytes(worker, () => archive(worker)), unit: "MB", atMost: 128 };
  },
} satisfies Benchmark;

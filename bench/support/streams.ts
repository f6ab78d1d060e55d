import { join, resolve } from "node:path";
import type { ActivityReport } from "../../src/server/routes/admin.ts";
import { startPostgres } from "../../test/support/postgres.ts";
import type { Row } from "./benchmark.ts";
import { secondsFor } from "./timing.ts";
import { type BenchWorker, configFile, startWorker, type WorkerOptions } from "./worker.ts";

/** What the source has counted under each name since it began, or 0. */
async function countersOf(worker: BenchWorker, source: string): Promise<(name: string) => number> {
  const { counters } = await worker.json<ActivityReport>(`/admin/sources/${source}`);
  return (name) => counters.find((counter) => counter.name === name)?.value ?? 0;
}

/** Times work that ends by archiving what it has stored. A source does one after the other, so `seconds` is the rest. */
export async function timeApart(worker: BenchWorker, source: string, work: () => Promise<unknown>) {
  const before = await countersOf(worker, source);
  const total = await secondsFor(work);
  const after = await countersOf(worker, source);
  const rise = (name: string) => after(name) - before(name);
  return { seconds: total - rise("archive_seconds"), archiving: rise("archive_seconds"), rows: rise("rows_written") };
}

export const archivingRow = ({ seconds, archiving }: { seconds: number; archiving: number }): Row => ({
  what: "Archiving them afterwards, as a share of that time",
  value: (100 * archiving) / seconds,
  unit: "%",
  atMost: 33,
});

/** Gives the rows that `measure` takes of a Worker whose store is a new Postgres. */
export async function* onPostgres(
  { config, variables }: WorkerOptions,
  measure: (worker: BenchWorker) => AsyncIterable<Row>,
): AsyncIterable<Row> {
  using postgres = await startPostgres();
  await using worker = await startWorker({
    config: configFile(`import config from ${JSON.stringify(resolve(config))};
      import { postgres } from ${JSON.stringify(join(import.meta.dirname, "../../src/postgres.ts"))};
      export default { ...config, store: postgres({ urlVar: "DATABASE_URL" }) };`),
    variables: { ...variables, DATABASE_URL: postgres.url },
  });
  await worker.post("/admin/migrate", {});
  for await (const row of measure(worker)) yield { ...row, what: `On Postgres: ${row.what}` };
}

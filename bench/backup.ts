import { join } from "node:path";
import { sumBy } from "es-toolkit";
import { readManifest } from "../src/cli/backup/folder.ts";
import { restoreBackup } from "../src/cli/backup/restore.ts";
import { takeBackup } from "../src/cli/backup/take.ts";
import { Client } from "../src/cli/client.ts";
import { type ExchangeNode, variablesFor } from "../src/sim/exchange/demo.ts";
import { startPostgres } from "../test/support/postgres.ts";
import type { Benchmark } from "./support/benchmark.ts";
import { peakMegabytes } from "./support/memory.ts";
import { scratchDirectory } from "./support/scratch.ts";
import { secondsFor } from "./support/timing.ts";
import { ADMIN_TOKEN, type BenchWorker, configFile, onDemand, startWorker } from "./support/worker.ts";

const exchangeOn = (store: string) =>
  configFile(`import { defineConfig } from "tidemark";
    import { exchange } from "tidemark/exchange";
    import { postgres } from "tidemark/postgres";
    export default defineConfig({ ...exchange(), store: ${store} });`);

const clientOf = ({ url }: BenchWorker) => new Client(url, ADMIN_TOKEN);

const quietly = () => {};

async function backUp(worker: BenchWorker) {
  const folder = join(scratchDirectory(), "backup");
  const seconds = await secondsFor(() => takeBackup(clientOf(worker), folder, "", quietly));
  const manifest = readManifest(folder);
  const rows = sumBy(manifest.pages, (page) => page.rows);
  const restoreInto = (other: BenchWorker, replace = false) =>
    restoreBackup(clientOf(other), folder, manifest, replace, quietly);
  return { seconds, rows, restoreInto };
}

const newestOrders = async (worker: BenchWorker) =>
  JSON.stringify((await worker.json<{ items: unknown }>("/v1/exchange/orders?limit=500")).items);

export default {
  title: "Backup and restore of an exchange",
  async *run({ networks, quick }) {
    const node: ExchangeNode = await networks.mount("exchange", { seed: 7, accounts: 200 });
    await node.act("trade", { records: quick ? 20_000 : 200_000, movesPerBatch: 25 });
    using database = await startPostgres();
    const variables = { ...(await variablesFor(node)), ...onDemand(), AUDIT_POINTS: "0", DATABASE_URL: database.url };
    await using original = await startWorker({ config: exchangeOn("undefined"), variables });
    await original.cycle({ steps: ["index"] });
    const { seconds, rows, restoreInto } = await backUp(original);
    yield { what: `Backup from D1, ${rows.toLocaleString("en")} rows`, value: rows / seconds, unit: "rows/s" };

    for (const [name, store] of Object.entries({ D1: "undefined", Postgres: 'postgres({ urlVar: "DATABASE_URL" })' })) {
      await using copy = await startWorker({ config: exchangeOn(store), variables });
      yield { what: `Restore into ${name}`, value: rows / (await secondsFor(() => restoreInto(copy))), unit: "rows/s" };
      if ((await newestOrders(copy)) !== (await newestOrders(original))) throw new Error(`${name} has other orders.`);
      if (name === "D1") continue;
      const again = await backUp(copy);
      if (again.rows !== rows) throw new Error(`${name} holds ${again.rows} rows, not ${rows}.`);
      yield { what: `Backup from ${name}`, value: rows / again.seconds, unit: "rows/s" };
      const value = await peakMegabytes(copy, async () => (await backUp(copy)).restoreInto(copy, true));
      yield { what: "The Worker's memory during both", value, unit: "MB", atMost: 128 };
    }
  },
} satisfies Benchmark;

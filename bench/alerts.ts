import { strictEqual } from "node:assert";
import { range } from "es-toolkit";
import type { Benchmark } from "./support/benchmark.ts";
import { loopHistory } from "./support/loop-history.ts";
import { medianMs } from "./support/timing.ts";
import { configFile, onDemand, startWorker } from "./support/worker.ts";

/** The most that a config may have. Together they look back on nearly as many points as it may, too. */
const ALERTS = 200;
const LOOK_BACK = "10d";

const FIRING = 20;

export default {
  title: `${ALERTS} alerts on Loop's series, each looking back ten days`,
  order: 3.7,
  async *run(bench) {
    const { config, endpoints, onePointShort, ethereum, copyOfState } = await loopHistory(bench);
    const { series } = ethereum.source;
    const alerts = range(ALERTS).map((index) => ({
      id: `alert-${index}`,
      webhookVar: "ALERT_URL",
      ...(index < FIRING
        ? { series: "eth.pool.total_supply", above: -1 - index, for: LOOK_BACK }
        : { series: series[index % series.length]?.id, below: -1, for: LOOK_BACK }),
    }));
    const webhook = await bench.networks.mount<object, { requests: number }>("webhook", {});
    await using worker = await startWorker({
      config: configFile(`import config from ${JSON.stringify(config)};
        import { defineConfig } from "tidemark";
        export default defineConfig({ ...config, alerts: ${JSON.stringify(alerts)} });`),
      state: copyOfState(),
      variables: { ...endpoints, ...onePointShort, ALERT_URL: webhook.url, ...onDemand() },
    });

    const { steps } = await worker.cycle({ steps: ["alerts"] });
    const messages = await webhook.act<{ body: string }[]>("requests");
    strictEqual(messages.filter(({ body }) => JSON.parse(body).event === "firing").length, FIRING);
    const value = 1000 * (steps[0]?.seconds ?? Number.NaN);
    yield { what: `Judging them for the first time, and delivering ${messages.length} messages`, value, unit: "ms" };
    const judge = async () => (await worker.fetch("/v1/alerts")).arrayBuffer();
    const { rowsRead } = await worker.usage(judge);
    const what = `\`/v1/alerts\`, which judges them again (${rowsRead} rows)`;
    yield { what, value: await medianMs(judge, 20), unit: "ms" };
  },
} satisfies Benchmark;

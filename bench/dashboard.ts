import { execFileSync } from "node:child_process";
import { withTimeout } from "es-toolkit";
import { chromium } from "playwright-core";
import type { Benchmark } from "./support/benchmark.ts";
import { loopHistory } from "./support/loop-history.ts";
import { percentile } from "./support/timing.ts";
import { onDemand, startWorker } from "./support/worker.ts";

const PAGES = { "A market's page": "loop/eth", "The explorer": "explorer?s=eth.pool.total_supply" };

/** Runs in the page, whose clock starts with the navigation. */
const FIRST_CHART_MS = `new Promise(function look(resolve) {
  if (document.querySelector("canvas")) resolve(performance.now());
  else requestAnimationFrame(() => look(resolve));
})`;

export default {
  title: "The dashboard in Chromium, from an empty cache",
  order: 6,
  async *run(bench) {
    const { config, endpoints, copyOfState } = await loopHistory(bench);
    const variables = { ...endpoints, ...onDemand() };
    await using worker = await startWorker({ config, state: copyOfState(), variables });
    const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
    await using browser = await chromium.launch({ executablePath, args: ["--disable-gpu"] });

    for (const [name, route] of Object.entries(PAGES)) {
      const samples: number[] = [];
      while (samples.length < 3) {
        await using page = await browser.newPage();
        await page.goto(`${worker.url}/#/${route}`, { waitUntil: "commit" });
        samples.push(await withTimeout(() => page.evaluate<number>(FIRST_CHART_MS), 30_000));
      }
      yield { what: `${name}: to its first chart`, value: percentile(samples, 0.5), unit: "ms" };
    }
  },
} satisfies Benchmark;

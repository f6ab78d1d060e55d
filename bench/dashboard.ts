import { execFileSync } from "node:child_process";
import { withTimeout } from "es-toolkit";
import { type Browser, chromium } from "playwright-core";
import { buildDashboard } from "../src/dashboard/build.ts";
import type { Bench, Benchmark, Row } from "./support/benchmark.ts";
import { count, startChain, startOn } from "./support/event-chain.ts";
import { loopHistory } from "./support/loop-history.ts";
import { percentile } from "./support/timing.ts";
import { type BenchWorker, onDemand, startWorker } from "./support/worker.ts";

const CHARTS = { "A market's page": "loop/eth", "The explorer": "explorer?s=eth.pool.total_supply" };

/** Runs in the page, whose clock starts with the navigation. */
const msUntil = (selector: string) => `new Promise(function look(resolve) {
  if (document.querySelector("${selector}")) resolve(performance.now());
  else requestAnimationFrame(() => look(resolve));
})`;

async function timeVisits(browser: Browser, { url }: BenchWorker, route: string, selector: string): Promise<number> {
  const samples: number[] = [];
  while (samples.length < 3) {
    await using page = await browser.newPage();
    await page.goto(`${url}/#/${route}`, { waitUntil: "commit" });
    samples.push(await withTimeout(() => page.evaluate<number>(msUntil(selector)), 30_000));
  }
  return percentile(samples, 0.5);
}

async function* charts(bench: Bench, browser: Browser): AsyncIterable<Row> {
  const { config, endpoints, copyOfState } = await loopHistory(bench);
  await using worker = await startWorker({ config, state: copyOfState(), variables: { ...endpoints, ...onDemand() } });
  for (const [name, route] of Object.entries(CHARTS)) {
    const value = await timeVisits(browser, worker, route, "canvas");
    yield { what: `${name}: to its first chart`, value, unit: "ms" };
  }
}

async function tables(bench: Bench, browser: Browser): Promise<Row> {
  const transfers = bench.quick ? 2_000 : 50_000;
  const { node } = await startChain(bench, { blocks: transfers, transfers, holders: 2_000 }, 12_000);
  await using worker = await startOn(node, "token", { AUDIT_POINTS: "0", ...onDemand() });
  await worker.cycle({ steps: ["index"] });
  const value = await timeVisits(browser, worker, "tables/transfer", "tbody td[data-label=value]");
  return { what: `The Tables page, on ${count(transfers)} transfers: to its first rows`, value, unit: "ms" };
}

export default {
  title: "The dashboard in Chromium, from an empty cache",
  order: 6,
  async *run(bench) {
    await buildDashboard();
    const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
    await using browser = await chromium.launch({ executablePath, args: ["--disable-gpu"] });
    yield* charts(bench, browser);
    yield await tables(bench, browser);
  },
} satisfies Benchmark;

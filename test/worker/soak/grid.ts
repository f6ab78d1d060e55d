import { expect } from "vitest";
import { toJson } from "../../../src/core/json.ts";
import { nowSeconds } from "../../../src/core/time.ts";
import { archived } from "../archive/support.ts";
import { seconds } from "../support/clock.ts";
import { networks } from "../support/deployment.ts";
import {
  address,
  blockHoursAgo,
  blocks,
  configOf,
  HOUR,
  indexer,
  NEWEST,
  storedPoints,
  trueReading,
} from "../support/evm.ts";
import { runCycle } from "./cycles.ts";
import { unnamed } from "./upstream.ts";

const HOURS = 60;
const FINALITY = 900;
const MAX_LAG = 3 * HOUR;
const FIRST = seconds(NEWEST) - (HOURS - 1) * HOUR;
/** Without a spacing to go by, and with missed slots, so that a first guess at a block is often wrong. */
const CHAIN = { seed: 5, timeline: { missedSlotShare: 0.05 } };

const LATE = {
  id: "late",
  address: address(3),
  call: "function f() view returns (uint256)",
  decimals: 0,
  startBlock: blockHoursAgo(HOURS - 1, { chainId: 1, ...CHAIN }),
};

const HOLE = blocks(40, 38, { chainId: 1, ...CHAIN });

const NODE_FAULTS = [
  ...["http-503", "http-401", "monthly-quota", "hang", "drop", "redirect"].map((down) => ({ down })),
  ...["missing-trie-node", "execution-reverted", "empty-result"].map((style) => ({
    prunedBelow: { block: -900, style },
  })),
  ...["missing-trie-node", "http-500"].map((style) => ({ brokenBlocks: [{ ...HOLE, style }] })),
  ...["http503", "http429", "truncatedJson", "missingItem", "nullHeader", "emptyResult", "wrongBlock", "mutated"].map(
    (kind) => ({ flaky: { [kind]: 0.2 } }),
  ),
  { frozenAt: seconds(NEWEST) - HOUR },
  { headJitterBlocks: 200, stateLagBlocks: 3 },
  { chainId: 56 },
  { answersFromLatest: true },
  { batchCap: { size: 3, style: "geth" }, shuffleReplies: true, stringIds: true },
  { rateLimit: { callsPerSecond: 50, style: "per-item-429" } },
];

/** The points that were due at that time. */
const dueAt = (time) =>
  Array.from({ length: Math.floor((time - FINALITY - FIRST) / HOUR) + 1 }, (_, index) => FIRST + index * HOUR);

async function deployed(plan, variables) {
  const all = { CLOUDFLARE_PLAN: plan, AUDIT_POINTS: "2", LOG_LEVEL: "error", ...variables };
  return indexer({ hours: HOURS, chain: CHAIN, onChain: [LATE], nodes: [{}, {}], variables: all });
}

const OF_THE_MOMENT = ["generatedAt", "nextAt", "ageSeconds"];

/** The tables and files, without what tells when they were written or asked for. */
async function contentsOf(worker) {
  const names = ["catalogue", "failures.chain", ...worker.config.sources[0].series.map(({ id }) => `series.${id}`)];
  const files = await Promise.all(names.map((name) => worker.json(`/data/${name}.json`)));
  return {
    points: await storedPoints(worker),
    series: await worker.query("SELECT * FROM tidemark_series ORDER BY id"),
    archive: (await archived(worker, "observations")).map(toJson).sort(),
    files: files.map((file) =>
      JSON.parse(JSON.stringify(file), (key, value) => (OF_THE_MOMENT.includes(key) ? undefined : value)),
    ),
  };
}

const cleanRuns = new Map();

async function cleanRun(platform, changed, time) {
  const key = `${changed} ${dueAt(time).length}`;
  if (!cleanRuns.has(key)) {
    const { worker, series } = await platform.deploy(() => deployed("paid"));
    if (changed) await worker.redeploy(configOf([...series, LATE]));
    platform.leap(dueAt(time).at(-1) + 1_800 - nowSeconds());
    expect((await runCycle(worker)).ok).toBe(true);
    cleanRuns.set(key, await contentsOf(worker));
  }
  return cleanRuns.get(key);
}

export const grid = {
  name: "EVM",
  leaps: [60, 60, 600, HOUR, HOUR, 2 * HOUR, 5 * HOUR],
  faults: {
    first: unnamed(NODE_FAULTS),
    second: unnamed(NODE_FAULTS),
    dune: unnamed([
      { down: 500 },
      { down: 429 },
      ...["stored-then-drop", "stored-then-504", "short-count", 500].map((fault) => ({ insertFaults: [fault] })),
    ]),
  },

  async start({ plan, platform }) {
    const dune = await networks.mount("dune", { apiKey: "the-dune-key", namespace: "team" });
    const account = { DUNE_API_URL: dune.url, DUNE_API_KEY: "the-dune-key", DUNE_NAMESPACE: "team" };
    const { worker, nodes, chain, series } = await deployed(plan, account);
    let addedAt = null;

    const truthAt = (one, ts) => {
      const block = chain.blockAt(ts);
      return { block, raw: trueReading(chain, one, block) };
    };
    const expectTrue = (one, points) =>
      expect(points.map(({ block, raw }) => ({ block, raw }))).toEqual(
        points.map(({ ts }) => truthAt(one, seconds(ts))),
      );

    async function checkHealth(time) {
      if ((await worker.fetch("/health")).status !== 200) return;
      const stored = new Map((await storedPoints(worker)).map(({ ts, readings }) => [ts, readings]));
      // The source may not learn of a new series before its next point falls due.
      const owed = worker.config.sources[0].series.filter(({ id }) => id !== "late" || time > addedAt + HOUR + MAX_LAG);
      const absent = dueAt(time - MAX_LAG - 1).filter((ts) => owed.some(({ key }) => !stored.get(ts)?.[key]));
      expect(absent, "points overdue while /health is 200").toEqual([]);
    }

    async function checkAnswers(time) {
      const one = worker.config.sources[0].series.at(-1);
      const answer = await worker.json(`/v1/series/${one.id}`);
      expectTrue(one, answer.points ?? []);
      const times = answer.points?.map(({ ts }) => seconds(ts));
      if (answer.freshness?.complete) expect(times, "a complete answer").toEqual(expect.arrayContaining(dueAt(time)));
    }

    async function checkFile(time) {
      const one = worker.config.sources[0].series.at(-1);
      const file = await worker.json(`/data/series.${one.id}.json`);
      expectTrue(one, file.points ?? []);
      if (file.freshness?.stale === false && one.id !== "late") {
        expect(seconds(file.points.at(-1).ts), "the end of a fresh file").toBeGreaterThanOrEqual(
          dueAt(time - MAX_LAG - 1).at(-1),
        );
      }
    }

    async function expectDelivered() {
      const { rows } = (await dune.act("tables")).tidemark_observations;
      const byIngestion = rows.toSorted((a, b) => Date.parse(a.ingested_at) - Date.parse(b.ingested_at));
      const latest = new Map(byIngestion.map((row) => [`${row.series_id} ${seconds(row.ts)}`, row.raw_value]));
      const wanted = worker.config.sources[0].series.flatMap((one) =>
        dueAt(nowSeconds()).map((ts) => [`${one.id} ${ts}`, truthAt(one, ts).raw]),
      );
      expect(Object.fromEntries(latest), "what Dune holds").toEqual(Object.fromEntries(wanted));
    }

    return {
      worker,
      nodes: { first: nodes[0], second: nodes[1], dune },
      async changeConfig({ restart }) {
        addedAt = nowSeconds();
        await worker.redeploy(configOf([...series, LATE]), {}, { restart });
      },
      async checkPromises(changed) {
        if (changed.store) await checkHealth(nowSeconds());
        if (changed.store) await checkAnswers(nowSeconds());
        if (changed.bucket) await checkFile(nowSeconds());
      },
      /** To twenty past: the hour's point is due, and so is its cycle. */
      nextHour: () => platform.leap(HOUR - ((nowSeconds() - 1_200) % HOUR)),
      async expectClean() {
        await expectDelivered();
        const [time, contents] = [nowSeconds(), await contentsOf(worker)];
        expect(contents).toEqual(await cleanRun(platform, addedAt !== null, time));
      },
    };
  },
};

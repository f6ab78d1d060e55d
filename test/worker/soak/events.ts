import { env } from "cloudflare:workers";
import { omit, pull } from "es-toolkit";
import { expect } from "vitest";
import { toJson } from "../../../src/core/json.ts";
import { intersect } from "../../../src/core/ranges.ts";
import { loadManifest } from "../../../src/store/archive/manifest.ts";
import { archived, listing } from "../archive/support.ts";
import { isTransfer, TRANSFER } from "../events/logs-support.ts";
import { eventChain, SOURCE, START } from "../events/support.ts";
import { seconds } from "../support/clock.ts";
import { advance } from "../support/deployment.ts";
import { EDITED_CONFIGS, FIRST_CONFIG, isSwap, totalsOf } from "./events-config.ts";

const BLOCK_SECONDS = 12;
const MAX_LAG = 300;
const HISTORY = { blocks: 240, transfers: 60, holders: 6, pools: 2, swaps: 30 };

/** The newest 80 blocks are not final. */
const REORG_DEPTHS = [1, 2, 10, 79, 81, 120, 200];

const OUTAGES = [
  ...["http-503", "hang", "drop"].map((down) => ({ down })),
  ...["http429", "truncatedJson", "missingItem", "nullHeader"].map((kind) => ({ flaky: { [kind]: 0.2 } })),
  { logRangeCap: { blocks: 60, style: "geth" } },
  { logResultCap: { logs: 20, style: "infura" } },
];

const SILENT_FAULTS = [
  ...[12, 25].map((logsCutAt) => ({ logsCutAt })),
  { logsCutAt: 20, reversedLogs: true },
  ...[3, 100].map((logLagBlocks) => ({ logLagBlocks })),
  { logsPrunedBelow: { block: START + 100 } },
  { logsOnlyByHash: true },
  { missingLogs: [{ block: START + 40 }] },
  { repeatedLogs: true, removedLogs: true },
  ...["per-transaction", "zero", "huge"].map((logIndexes) => ({ logIndexes })),
  ...["absent", "zero", "number"].map((blockTimestamps) => ({ blockTimestamps })),
  ...["zero", "ones"].map((blooms) => ({ blooms })),
];

const now = () => Math.floor(Date.now() / 1000);

const LOGS = { source: SOURCE.id, table: `${SOURCE.id}_logs` };

/** A node may number its logs in its own way, and these follow from that. */
const OF_THE_NODE = ["id", "log_index"];

const comparable = (rows) => rows.map((row) => toJson(omit(row, OF_THE_NODE))).sort();

async function contentsOf(worker) {
  const contents = {};
  for (const name of ["account", "pool", "transfer", "swap"]) {
    contents[name] = comparable((await worker.json(`/v1/tables/${name}?limit=1000`)).items);
  }
  for (const id of ["volume", "doubled"]) contents[id] = (await worker.json(`/v1/series/${id}`)).points;
  for (const name of [LOGS.table, "transfer", "swap", "observations"]) {
    contents[`archived ${name}`] = comparable(await archived(worker, name));
  }
  return contents;
}

/** A bucket that, when told to, keeps something else than the next file of logs that it is given. */
function spoilingBucket({ binding }) {
  const { put } = binding;
  const bucket = { spoilt: [], set: async (faults) => Object.assign(bucket, faults) };
  binding.put = (key, value, options) => {
    pull(bucket.spoilt, [key]);
    if (!bucket.spoilsNextFile || !key.includes(`/${LOGS.table}/`)) return put(key, value, options);
    bucket.spoilsNextFile = false;
    bucket.spoilt.push(key);
    return put(key, "not Parquet");
  };
  return bucket;
}

export const events = {
  name: "events",
  leaps: [12, 24, 60, 330, 600, 1_200, 3_600],
  faults: { first: [...OUTAGES, ...SILENT_FAULTS], second: OUTAGES, bucket: [{ spoilsNextFile: true }] },

  async start(plan, random) {
    const chain = await eventChain({ history: HISTORY, blockMs: BLOCK_SECONDS * 1000, nodes: [{}, {}] });
    const worker = await chain.deploy(FIRST_CONFIG, { CLOUDFLARE_PLAN: plan, AUDIT_POINTS: "2" });
    const bucket = spoilingBucket(worker.r2);
    /** The chain's logs, and those of each branch that it has abandoned. */
    const branches = [{ logs: await chain.logs(), head: Infinity, until: Infinity }];
    /** No answer shows that one block's logs are left out, so only an audit can know. */
    let hasHiddenLogs = false;

    function setFirstNode(faults) {
      hasHiddenLogs ||= Boolean(faults.missingLogs);
      return chain.node.set(faults);
    }

    async function grow(depth = 0) {
      const head = await chain.header();
      const blocks = depth + Math.floor((now() - head.time) / BLOCK_SECONDS);
      const busy = Math.min(blocks, 15);
      const stretch = { blocks, transfers: busy, holders: 6, pools: Math.floor(busy / 10), swaps: busy };
      if (depth > 0) branches.push({ logs: branches[0].logs, head: head.block, until: now() });
      if (blocks > 0) await chain.reorg(depth, stretch);
      branches[0].logs = await chain.logs();
    }

    /** What a source that is at the block, and not overdue, may take for the chain's logs. */
    const credibleLogs = (time, block = 0) =>
      branches.filter(({ head, until }) => head >= block && until >= time - MAX_LAG - 1).map(({ logs }) => logs);

    async function checkTables(time) {
      const isHealthy = async () => (await worker.health()).status === 200;
      if (!(await isHealthy())) return;
      const [account, pool] = await Promise.all(["account", "pool"].map((name) => worker.json(`/v1/tables/${name}`)));
      const manifest = await listing(worker);
      if (!(await isHealthy())) return;
      for (const [name, column, { items, block, freshness }] of [
        ["account", "balance", account],
        ["pool", "swaps", pool],
      ]) {
        if (freshness?.stale !== false) continue;
        const totals = items.filter((row) => row[column] !== null).map((row) => [row.address, row[column]]);
        const truths = credibleLogs(time, block).map(
          (logs) => totalsOf(logs.filter((log) => log.block <= block))[name],
        );
        expect(truths, `${name} at block ${block} while /health is 200`).toContainEqual(Object.fromEntries(totals));
      }
      if (manifest.freshness?.complete && !manifest.freshness.stale) await checkArchive(time, manifest);
    }

    async function checkArchive(time, manifest) {
      const through = seconds(manifest.freshness.through);
      for (const [name, isOfTable, timesOf] of [
        [LOGS.table, isTransfer, (row) => (row.topic0 === TRANSFER ? row.block_timestamp / 1000 : [])],
        ["swap", isSwap, (row) => row.tidemark_time / 1000],
      ]) {
        const files = manifest.tables[name].files;
        if (files.some(({ url }) => bucket.spoilt.includes(url.slice(1)))) continue;
        const upTo = (times) => times.filter((one) => one <= through);
        const truths = credibleLogs(time).map((logs) => upTo(logs.filter(isOfTable).map((log) => log.timestamp)));
        const rows = await archived(worker, name, {}, manifest);
        expect(truths, `${name} in an archive that is fresh and complete`).toContainEqual(upTo(rows.flatMap(timesOf)));
      }
    }

    async function storedState() {
      const [row] = await worker.query("SELECT state FROM tidemark_progress WHERE source = ?", SOURCE.id);
      return JSON.parse(row?.state ?? "null");
    }

    const prunedKeys = async () => (await storedState())?.placement?.pruned ?? [];

    async function checkPruning() {
      if (bucket.spoilt.length === 0) return;
      const before = await prunedKeys();
      const { files } = (await loadManifest(env.FILES, LOGS)).manifest;
      const unreadable = files.filter(({ key }) => bucket.spoilt.includes(key)).map(({ range }) => range);
      const pruned = intersect(before, await prunedKeys());
      expect(intersect(pruned, unreadable), "pruned logs that the archive never gave back").toEqual([]);
    }

    return {
      worker,
      nodes: { first: { set: setFirstNode }, second: chain.nodes[1], bucket },
      grow: () => grow(random.chance(0.5) ? random.pick(REORG_DEPTHS) : 0),
      changeConfig: ({ restart }) => worker.redeploy(random.pick(EDITED_CONFIGS), {}, { restart }),
      async checkPromises() {
        if (!hasHiddenLogs) await checkTables(now());
        await checkPruning();
      },
      async isAtWork() {
        const { runsAsked, runsSettled } = await env.SOURCES.getByName(SOURCE.id).activity();
        return runsSettled < runsAsked || (await storedState())?.hash !== (await chain.header()).hash;
      },
      async nextHour() {
        await advance(3_600);
        await grow();
        // A poll in between has seen the old final block, and the source goes by that for a minute.
        await advance(61);
      },
      async expectClean() {
        if (hasHiddenLogs) {
          await worker.command({ name: "audit", range: [START + 40, START + 41] });
          await worker.cycle();
        }
        if (!hasHiddenLogs) await checkTables(now());
        const contents = await contentsOf(worker);
        expect(contents.transfer).toHaveLength(branches[0].logs.filter(isTransfer).length);
        const clean = await chain.deploy(worker.config, { CLOUDFLARE_PLAN: "paid", AUDIT_POINTS: "0" });
        await clean.cycle({ steps: ["index", "archive"] });
        expect(contents).toEqual(await contentsOf(clean));
      },
    };
  },
};

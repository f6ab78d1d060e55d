import { difference, omit, pick, pull, range, uniq } from "es-toolkit";
import { expect } from "vitest";
import { toJson } from "../../../src/core/json.ts";
import { size } from "../../../src/core/ranges.ts";
import { archived } from "../archive/support.ts";
import { isTransfer } from "../events/logs-support.ts";
import { eventChain, SOURCE, START } from "../events/support.ts";
import { BLOCK_SECONDS, Branches, stretchOf } from "./branches.ts";
import { runCleanCycle, runCommand } from "./cycles.ts";
import { configAfter, EDITS, isSwap } from "./events-config.ts";
import { EVENT_FAULTS } from "./events-faults.ts";
import { checkArchive, checkPruning, checkTables, LOGS } from "./events-promises.ts";
import { spoilingBucket } from "./spoiling-bucket.ts";

/** The newest 80 blocks are not final. */
const REORG_DEPTHS = [1, 2, 10, 40, 79, 81];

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

const rowsPrunedBefore = ({ appendOnly }) => appendOnly?.live.tables.swap?.pruned?.before ?? 0;

export const events = {
  name: "events",
  leaps: [12, 24, 60, 330, 600, 1_200, 3_600],
  maxChanges: 2,
  faults: {
    first: EVENT_FAULTS,
    second: EVENT_FAULTS,
    bucket: [{ name: "bucket that spoils a file", patch: { spoilsNextFile: true } }],
  },
  faultShares: { first: 0.75, bucket: 0.2 },
  mishaps: [
    ["reorg", ["commit"]],
    ["reorg", ["commit", "network"]],
    ["reorg", ["network", "bucket"]],
  ],

  async start({ plan, platform, count, random }) {
    const zeroTransactionHashes = random.chance(0.1);
    if (zeroTransactionHashes) count("chain with zero transaction hashes");
    const options = { countsAlteredAnswers: true, zeroTransactionHashes, seed: random.below(1e6) };
    const history = stretchOf(240, 60, 2);
    const spec = { emptyHeights: random.chance(0.1) ? range(START + 6, START + 3_000, 7) : [] };
    if (spec.emptyHeights.length > 0) count("chain with heights that have no block");
    const chain = await eventChain({ history, blockMs: BLOCK_SECONDS * 1000, nodes: [options, options], spec });
    const edits = [];
    const worker = await chain.deploy(configAfter(edits), { CLOUDFLARE_PLAN: plan, AUDIT_POINTS: "2" });
    const bucket = spoilingBucket(platform, LOGS.table);
    const branches = await new Branches(chain).load();
    /** The faults that no answer shows, and that a node has now or has let the source meet. */
    const hidden = [];
    let hasIndexTrailed = false;
    let state = null;

    const [first, second] = chain.nodes.map((node) => ({
      random,
      someLogs() {
        const logs = branches.logs.filter((log) => isTransfer(log) || isSwap(log));
        return [logs, logs.slice(-10), logs.slice(-10)].map((some) => pick(random.pick(some), ["block", "logIndex"]));
      },
      async set(patch, { fault, wasMet }) {
        // A node is taken to keep its cap for a cycle, so a new cap comes with a restart.
        if (patch.logsCutAt) await worker.kill();
        if (!wasMet) pull(hidden, [this.patch]);
        if (fault?.isHidden) hidden.push(patch);
        hasIndexTrailed ||= Boolean(patch.logLagBlocks || patch.logsOnlyByHash);
        this.patch = patch;
        this.isDown = fault?.isOutage;
        return node.set(patch);
      },
      async timesMet() {
        const { alteredAnswers, hinderedRequests } = await node.stats();
        return alteredAnswers + hinderedRequests;
      },
    }));

    async function readState() {
      const [row] = await worker.query("SELECT state FROM tidemark_progress WHERE source = ?", SOURCE.id);
      const former = state;
      state = JSON.parse(row?.state ?? "null");
      if (!former || !state) return;
      if (former.rebuild?.version && !state.rebuild) count("rebuild");
      if (size(state.placement.pruned) > size(former.placement.pruned)) count("logs pruned");
      if (rowsPrunedBefore(state) > rowsPrunedBefore(former)) count("rows pruned");
      if ((state.reorgs?.[0]?.at ?? 0) > (former.reorgs?.[0]?.at ?? 0)) count("rollback");
    }

    async function reorg() {
      // The first block stays, since it deploys the contracts.
      const depth = random.chance(0.6) ? random.pick(REORG_DEPTHS) : 1 + random.below(branches.head.block - START);
      await readState();
      count(depth > 80 ? "reorg past the final block" : "reorg above the final block");
      if (state?.rebuild) count("reorg during a rebuild");
      if (first.isDown || second.isDown) count("reorg during an outage");
      const ends = Object.values(state?.coverage ?? {}).map((ranges) => ranges.at(-1)?.[1]);
      if (state && (state.cursor < state.finalized || ends.some((end) => end <= state.cursor)))
        count("reorg during a back-fill");
      await branches.grow(depth);
    }

    return {
      worker,
      nodes: { first, second, bucket },
      grow: () => (random.chance(0.4) ? reorg() : branches.grow()),
      strike: reorg,
      changeConfig({ restart }) {
        edits.push(random.pick(difference(EDITS, edits)));
        count(edits.at(-1));
        return worker.redeploy(configAfter(edits), {}, { restart });
      },
      async checkPromises(changed, history) {
        // A restore changes the state without a commit.
        if (changed.store || bucket.spoilt.length > 0) await readState();
        if (changed.store && hidden.length === 0) await checkTables(worker, branches, { hasIndexTrailed });
        if (hidden.length === 0) await checkArchive(worker, branches, bucket, history);
        if (bucket.spoilt.length > 0) await platform.timeline.perform("check", () => checkPruning(state, bucket));
      },
      nextHour() {
        platform.leap(3_600);
        return branches.grow();
      },
      async settle(run) {
        if (hidden.length === 0) return;
        // An audit reads the receipts of each block, so it is of all history only where any block may lack logs.
        const blocks = uniq(hidden.flatMap(({ missingLogs }) => missingLogs?.map(({ block }) => block) ?? null));
        for (const range of blocks.includes(null) ? [undefined] : blocks.map((block) => [block, block + 1])) {
          await runCommand(worker, { name: "audit", range }, run.pass);
        }
        count("audit that an operator asked for");
        await run.recover();
      },
      async expectClean() {
        await checkTables(worker, branches);
        await checkArchive(worker, branches, bucket);
        const contents = await contentsOf(worker);
        expect(contents.transfer).toHaveLength(branches.logs.filter(isTransfer).length);
        const clean = await platform.deploy(async () => ({
          worker: await chain.deploy(worker.config, { CLOUDFLARE_PLAN: "paid", AUDIT_POINTS: "0" }),
        }));
        await runCleanCycle(clean.worker);
        expect(contents).toEqual(await contentsOf(clean.worker));
      },
    };
  },
};

import { expect } from "vitest";
import { toJson } from "../../../src/core/json.ts";
import { nowSeconds } from "../../../src/core/time.ts";
import { deploy } from "../support/deployment.ts";
import { archivedRows, countPruned, loggedEvents } from "../support/logs.ts";
import { runCleanCycle } from "./cycles.ts";
import { unnamed } from "./upstream.ts";

const MAX_LAG = 60;

async function contentsOf(worker, source, { tables }) {
  const rows = await Promise.all(tables.map((table) => worker.query(`SELECT * FROM ${table}`)));
  const inOrder = (some) => some.map((row) => toJson(row)).sort();
  return {
    ...Object.fromEntries(tables.map((table, index) => [table, inOrder(rows[index])])),
    events: await loggedEvents(worker, source),
    archive: inOrder(await archivedRows(worker, source)),
  };
}

/**
 * A world around a subject of the shared stream suite. `position` is the field of its events that the cursor
 * counts, `head` asks upstream for its own, and `list` is a route that states freshness.
 */
export const streamWorld = (name, subject, details) => ({
  name,
  leaps: [1, 5, 20, 45, 90, 600, 3_600],
  faults: { upstream: unnamed(subject.faults) },

  async start({ plan, platform, count: tally, random }) {
    const { source, eventTable } = subject;
    const variables = { CLOUDFLARE_PLAN: plan, ...(random.chance(0.3) && { PRUNE_ABOVE_MB: "0" }) };
    const { worker, node, produce, expectMirrored } = await subject.start(variables);
    /** Upstream's head, from each time on. */
    const heads = [];
    /** How many events were stored with each cursor. */
    const counts = new Map();

    let prunedBefore = 0;
    const directly = (read) => platform.timeline.perform("check", read);

    async function grow() {
      await produce("little");
      heads.push({ from: nowSeconds(), head: await details.head(node) });
    }

    async function checkPromises(changed) {
      if (!changed.store) return;
      const time = nowSeconds();
      const health = await worker.health(source);
      const { freshness } = await worker.json(details.list, { headers: { Authorization: "Bearer the-admin-token" } });
      const [{ state, rows }] = await worker.query(
        `SELECT (SELECT state FROM tidemark_progress WHERE source = ?) AS state, count(*) AS "rows" FROM ${eventTable}`,
        source,
      );
      const { cursor = 0, placement } = JSON.parse(state) ?? {};
      const pruned = placement?.pruned.length > 0 ? await directly(() => countPruned(worker, source)) : 0;
      if (pruned > prunedBefore) tally("logs pruned");
      prunedBefore = pruned;
      const count = rows + pruned;
      const overdue = heads.findLast(({ from }) => from < time - MAX_LAG - 1)?.head ?? 0;
      if (health.status === 200) expect(cursor, "the cursor while /health is 200").toBeGreaterThanOrEqual(overdue);
      if (freshness?.stale === false)
        expect(cursor, "the cursor behind a fresh answer").toBeGreaterThanOrEqual(overdue);
      if (freshness?.complete)
        expect(cursor, "the cursor behind a complete answer").toBeGreaterThanOrEqual(health.head ?? 0);
      // A restore brings the progress back last.
      if (state === null && health.status !== 200) return;
      expect(count, "the events stored at a cursor seen before").toBe(counts.get(cursor) ?? count);
      counts.set(cursor, count);
    }

    async function expectClean() {
      await directly(expectMirrored);
      const contents = await directly(() => contentsOf(worker, source, details));
      for (const [cursor, count] of counts) {
        expect(count, `the events stored at cursor ${cursor}`).toBe(
          contents.events.filter((event) => event[details.position] <= cursor).length,
        );
      }

      const { worker: clean } = await platform.deploy(async () => ({
        worker: await deploy(worker.config, worker.variables),
      }));
      await runCleanCycle(clean);
      expect(contents).toEqual(await directly(() => contentsOf(clean, source, details)));
    }

    return {
      worker,
      nodes: { upstream: node },
      grow,
      checkPromises,
      expectClean,
      changeConfig: ({ restart }) => worker.redeploy(details.changedConfig(), {}, { restart }),
      nextHour() {
        platform.leap(3_600);
        return grow();
      },
    };
  },
});

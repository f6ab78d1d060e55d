import { expect } from "vitest";
import { advance, deploy } from "../support/deployment.ts";

const MAX_LAG = 60;

const now = () => Math.floor(Date.now() / 1000);

async function tablesOf(worker, { tables }) {
  const rows = await Promise.all(tables.map((table) => worker.query(`SELECT * FROM ${table}`)));
  const inOrder = (some) => some.map((row) => JSON.stringify(row)).sort();
  return Object.fromEntries(tables.map((table, index) => [table, inOrder(rows[index])]));
}

/**
 * A world around a subject of the shared stream suite. `position` is the column of its event table that the cursor
 * counts, `head` asks upstream for its own, and `list` is a route that states freshness.
 */
export const streamWorld = (name, subject, details) => ({
  name,
  leaps: [1, 5, 20, 45, 90, 600, 3_600],
  faults: { upstream: subject.faults },

  async start(plan) {
    const { source, eventTable } = subject;
    const { worker, node, produce, expectMirrored } = await subject.start({ CLOUDFLARE_PLAN: plan });
    /** Upstream's head, from each time on. */
    const heads = [];
    /** How many events were stored with each cursor. */
    const counts = new Map();

    async function grow() {
      await produce("little");
      heads.push({ from: now(), head: await details.head(node) });
    }

    async function checkPromises() {
      const time = now();
      const health = await worker.health(source);
      const { freshness } = await worker.json(details.list, { headers: { Authorization: "Bearer the-admin-token" } });
      const [{ cursor, count }] = await worker.query(
        `SELECT (SELECT CAST(state ->> 'cursor' AS bigint) FROM tidemark_progress WHERE source = ?) AS cursor, count(*) AS count FROM ${eventTable}`,
        source,
      );
      const overdue = heads.findLast(({ from }) => from < time - MAX_LAG - 1)?.head ?? 0;
      if (health.status === 200) expect(cursor, "the cursor while /health is 200").toBeGreaterThanOrEqual(overdue);
      if (freshness?.stale === false)
        expect(cursor, "the cursor behind a fresh answer").toBeGreaterThanOrEqual(overdue);
      if (freshness?.complete)
        expect(cursor, "the cursor behind a complete answer").toBeGreaterThanOrEqual(health.head ?? 0);
      expect(count, "the events stored at a cursor seen before").toBe(counts.get(cursor) ?? count);
      counts.set(cursor, count);
    }

    async function expectClean() {
      await expectMirrored();
      const positions = await worker.query(`SELECT "${details.position}" AS position FROM ${eventTable}`);
      for (const [cursor, count] of counts) {
        expect(count, `the events stored at cursor ${cursor}`).toBe(
          positions.filter(({ position }) => position <= cursor).length,
        );
      }

      const tables = await tablesOf(worker, details);
      const clean = await deploy(worker.config, worker.variables);
      await clean.cycle({ steps: ["index"] });
      expect(tables).toEqual(await tablesOf(clean, details));
    }

    return {
      worker,
      nodes: { upstream: node },
      grow,
      checkPromises,
      expectClean,
      changeConfig: ({ restart }) => worker.redeploy(details.changedConfig(), {}, { restart }),
      nextHour: () => advance(3_600).then(grow),
    };
  },
});

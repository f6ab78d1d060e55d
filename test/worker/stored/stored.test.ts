import { expect, test, vi } from "vitest";
import { defineConfig } from "../../../src/index.ts";
import { MIGRATIONS } from "../../../src/store/d1/migrations.ts";
import { NOW } from "../support/clock.ts";
import { ADMIN, advance } from "../support/deployment.ts";
import { expectTruth, HOUR, indexer, NO_AUDIT } from "../support/evm.ts";
import { asleep } from "../support/exchange.ts";
import { lendingConfig } from "../support/stellar.ts";
import { loadStorage } from "./storage.ts";

// Each `.json` here is all that a release stored for a small config with every source, and what it then answered.
// They are never edited. Later releases are recorded by `record.test.ts`.
const formats = import.meta.glob("./*.json", { eager: true, import: "default" });

const HOURS = 40;

/** Today's names of the first release's own tables. */
const RENAMED = {
  ...Object.fromEntries(
    ["progress", "commits", "runs", "commands", "points", "series"].map((name) => [name, `tidemark_${name}`]),
  ),
  pieces: "tidemark_segments",
  dune_ledgers: "tidemark_dune_exports",
};

const withEverySource = (grid) =>
  defineConfig({
    sources: [...grid.sources, ...lendingConfig().sources, ...asleep().sources],
    plugins: asleep().plugins,
  });

/** Always at the same instant, since lag and interest are worked out to the moment of asking. */
async function answersOf(worker, routes) {
  const frozen = vi.spyOn(Date, "now").mockReturnValue(Date.parse(NOW) + 600_000);
  const answers = {};
  for (const route of routes) {
    const response = await worker.fetch(route, { headers: ADMIN });
    expect(response.status, route).toBe(200);
    answers[route] = await response.json();
  }
  frozen.mockRestore();
  return answers;
}

test.each(Object.entries(formats))("%s opens whole through every migration, and is carried on", async (_, format) => {
  const { worker, node, chain } = await indexer({ hours: HOURS, variables: NO_AUDIT });
  await loadStorage(format);
  await worker.redeploy(withEverySource(worker.config));

  expect(await answersOf(worker, Object.keys(format.answers))).toMatchObject(format.answers);
  expect((await worker.query("SELECT name FROM d1_migrations")).map(({ name }) => name)).toEqual(
    Object.keys(MIGRATIONS),
  );
  for (const [table, rows] of Object.entries(format.rows)) {
    const [{ count }] = await worker.query(`SELECT count(*) AS count FROM "${RENAMED[table] ?? table}"`);
    expect(count, table).toBeGreaterThanOrEqual(rows.length);
  }

  await advance(HOUR);
  expect((await worker.cycle({ steps: ["index", "files"], sources: ["chain"] })).ok).toBe(true);
  expect(await expectTruth(worker, chain)).toHaveLength(HOURS + 1);
  expect((await node.stats()).calls).toBeLessThan(10);
});

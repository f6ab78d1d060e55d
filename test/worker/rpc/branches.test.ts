import { beforeAll, describe, expect, test } from "vitest";
import { seconds } from "../support/clock.ts";
import { advance } from "../support/deployment.ts";
import {
  blockHoursAgo,
  configOf,
  expectTruth,
  expectWhole,
  HOUR,
  hoursAgo,
  lastHours,
  lateSeries,
  NO_AUDIT,
  storedPoints,
} from "../support/evm.ts";
import { hastenTimers } from "../support/timers.ts";
import { hour, INDEX_ONLY, indexed, survives } from "./support.ts";

beforeAll(() => hastenTimers(1_000));

const SPACED = { minBlockSpacing: { seconds: 12 } };
const block = blockHoursAgo(5);

describe("a block of another branch", () => {
  const STRAYS = [{ block }, { block, shiftSeconds: -12 }, { block: block + 1, shiftSeconds: -24 }];

  test.each(STRAYS.flatMap((stray) => [{}, SPACED].map((source) => [stray, source])))(
    "as %o is passed over for the chain's own, with %o",
    (stray, source) => survives({ hours: 10, source, nodes: [{ stray }], variables: NO_AUDIT }),
  );

  const old = blockHoursAgo(70);
  test.each([
    [{ block: old }, {}],
    [{ block: old + 1, shiftSeconds: -24 }, {}],
    [{ block: old + 1, shiftSeconds: -24 }, SPACED],
    [{ block: old, shiftSeconds: 12 }, {}],
    [{ block: old, shiftSeconds: 12 }, SPACED],
    [{ block, shiftSeconds: 12 }, SPACED],
  ])("as %o is passed over in a longer history, with %o", (stray, source) =>
    survives({ hours: 72, source, nodes: [{ stray }], variables: NO_AUDIT }),
  );

  test("is passed over where there is no Multicall3", () =>
    survives({ hours: 10, chain: { multicallBlock: null }, nodes: [{ stray: { block } }], variables: NO_AUDIT }));

  test("is passed over for a series that is added later", async () => {
    const late = lateSeries(blockHoursAgo(9));
    const { worker, chain, series } = await survives({
      hours: 10,
      onChain: [late],
      nodes: [{ stray: { block } }],
      variables: NO_AUDIT,
    });
    await worker.redeploy(configOf([...series, late]));
    await worker.cycle(INDEX_ONLY);
    await expectWhole(worker, chain, 10);
  });

  test("is not seen everywhere on a chain whose hashes do not link", () =>
    survives({ hours: 10, nodes: [{ unlinkedHashes: true }] }));

  test.each(["refused", "ignored"])("leaves its point missing where calls by hash are %s", async (callsByHash) => {
    const nodes = [{ stray: { block }, callsByHash }];
    const { worker, node, chain } = await indexed({ hours: 10, nodes, variables: NO_AUDIT });
    expect(await expectTruth(worker, chain)).toEqual(lastHours(10).filter((ts) => ts !== hour(5)));
    expect((await worker.health()).reason).toMatch(/another branch/);
    await node.set({ stray: null });
    await worker.cycle(INDEX_ONLY);
    await expectWhole(worker, chain, 10);
  });
});

describe("a reorg under stored points", () => {
  test.each([
    ["at the next cycle", 0],
    ["though newer points fall due first", 2],
  ])("is read again %s, as deep as it goes", async (_, hours) => {
    const { worker, node } = await survives({ hours: 40, source: { finality: "0s" }, variables: NO_AUDIT });
    const before = await storedPoints(worker);
    await node.set({ reorgedFrom: blockHoursAgo(6) });
    await advance(hours * HOUR);
    await worker.cycle(INDEX_ONLY);

    const after = await storedPoints(worker);
    const changed = before.filter((point, index) => JSON.stringify(point) !== JSON.stringify(after[index]));
    expect(changed.map(({ ts }) => ts)).toEqual(lastHours(7));
    expect(await worker.health()).toMatchObject({ status: 200, reason: null });
    expect(await (await worker.fetch("/metrics")).text()).toMatch(/tidemark_reorgs_total{source="chain"} 1\n/);
  });

  test("is called one, and fails health, for as long as its points cannot be read", async () => {
    const { worker, node } = await survives({ hours: 10 });
    await node.set({ reorgedFrom: blockHoursAgo(1), prunedBelow: { block: -1, style: "missing-trie-node" } });
    await worker.cycle(INDEX_ONLY);
    expect(await worker.health()).toMatchObject({ status: 503, reason: expect.stringMatching(/A reorg replaced/) });
    await node.set({ prunedBelow: null });
    await worker.cycle(INDEX_ONLY);
    expect(await worker.health()).toMatchObject({ status: 200, reason: null });
  });
});

describe("finality", () => {
  const stalledAt = (minutes) => [{ finality: { stalledAt: blockHoursAgo(0) - minutes * 5 } }];
  const newest = async ({ worker }) => (await storedPoints(worker)).at(-1)?.ts;

  test("waits by default for a finalized block that is a little late, and not for one that has stalled", async () => {
    const run = await survives({ hours: 3 });
    await advance(47 * 60);
    await run.node.set({ finality: { stalledAt: blockHoursAgo(-1) - 10 } });
    await run.worker.cycle(INDEX_ONLY);
    expect(await newest(run)).toBe(hour(0));
    await advance(15 * 60);
    await run.worker.cycle(INDEX_ONLY);
    expect(await newest(run)).toBe(hour(-1));
  });

  test('"finalized" waits however long, and says why', async () => {
    const run = await indexed({ hours: 10, source: { finality: "finalized" }, nodes: stalledAt(270) });
    expect(await newest(run)).toBe(hour(5));
    expect(await run.worker.health()).toMatchObject({ status: 503, reason: expect.stringMatching(/finalized block/) });
  });

  test.each([
    [{ finality: "2h" }, { FINALITY_SECONDS: "0" }, 2],
    [{}, { FINALITY_SECONDS: "3600" }, 1],
    [{ finality: "1m" }, { FINALITY_SECONDS: "7200" }, 0],
  ])("of %o with %o sets both what is read and what is due", async (source, variables, ago) => {
    const run = await indexed({ hours: 5, source, variables, nodes: stalledAt(1) });
    expect(await newest(run)).toBe(hour(ago));
    expect(await run.worker.health()).toMatchObject({ status: 200, missing: 0, through: hoursAgo(ago) });
  });
});

describe("a node that disputes stored points", () => {
  const audited = async (nodes, patches) => {
    const run = await indexed({ hours: 40, nodes });
    await Promise.all(patches.map((patch, index) => run.nodes[index].set(patch)));
    await run.worker.cycle(INDEX_ONLY);
    return run;
  };

  test("is outvoted by two others", async () => {
    const { worker, chain } = await audited([{}, {}, {}], [{}, { lying: true }]);
    await worker.command({ name: "audit" });
    await expectWhole(worker, chain, 40);
  });

  test.each([[[{}]], [[{}, {}]]])(
    "among %j overwrites nothing, and fails health only while it does so",
    async (nodes) => {
      const run = await audited(nodes, [{ lying: true }]);
      expect(await run.worker.health()).toMatchObject({ status: 503, state: "mismatch" });
      await run.nodes[0].set({ lying: null });
      await run.worker.cycle(INDEX_ONLY);
      await expectWhole(run.worker, run.chain, 40);
    },
  );

  test("with a second behind it has them replaced, and their neighbours too", async () => {
    const { worker, chain } = await audited([{ lying: true }, { down: "http-401" }], [{ lying: null }, { down: null }]);
    await expectWhole(worker, chain, 40);
  });
});

test("an audit outlasts a passing error of the database", async () => {
  const { worker } = await survives({ hours: 10, variables: NO_AUDIT });
  let failures = 1;
  worker.d1.before = (sql) =>
    /tidemark_points/.test(sql) && failures-- > 0 ? Promise.reject(new Error("D1_ERROR: lost")) : undefined;
  await worker.command({ name: "audit", range: [seconds(hoursAgo(9)), seconds(hoursAgo(0)) + 1] });
  expect(failures).toBeLessThan(1);
  expect((await worker.json("/v1/status")).sources[0].audit).toMatchObject({ checked: 10, unchecked: [] });
});

// Sums of events, and what is derived from them, in everything that keeps a copy of their points.
import { expect, test } from "vitest";
import { defineConfig, evmEvents } from "../../../src/index.ts";
import { archived } from "../archive/support.ts";
import { NO_AUDIT, Token } from "../events/logs-support.ts";
import { eventChain, SOURCE, START } from "../events/support.ts";
import { until } from "../support/deployment.ts";
import { duneNode } from "../support/dune.ts";
import { connect } from "../support/socket.ts";

const IDS = ["volume", "change"];

const volume = { id: "volume", event: "Token:Transfer", value: ({ event }) => event.args.value, decimals: 18 };
const change = {
  id: "change",
  inputs: { now: "volume", before: { series: "volume", ago: "1m" } },
  value: ({ now, before }) => now - before,
};

function configWith(options = {}) {
  const source = evmEvents({ ...SOURCE, contracts: { Token }, on: {}, interval: "1m", series: [volume], ...options });
  return defineConfig({ sources: [source], derived: [change] });
}

const pointsOf = async (worker, id, query = "") => (await worker.json(`/v1/series/${id}${query}`)).points;
const valuesOf = async (worker, id) => new Map((await pointsOf(worker, id)).map(({ ts, value }) => [ts, value]));

async function archivedValues(worker, id) {
  const rows = (await archived(worker, "observations")).filter(({ series_id }) => series_id === id);
  return new Map(rows.map(({ ts, value_text }) => [ts.toISOString().replace(".000", ""), value_text]));
}

test("the files, Dune, the stream and the archive follow a reorg and a rebuild", { tags: "slow" }, async () => {
  const chain = await eventChain({ history: { blocks: 300, transfers: 150 } });
  const dune = await duneNode();
  const worker = await chain.deploy(configWith(), { ...NO_AUDIT, ...dune.variables });
  await worker.cycle();
  const known = { volume: await valuesOf(worker, "volume"), change: await valuesOf(worker, "change") };
  const subscriber = await connect(worker);
  let { cursor } = await subscriber.subscribe("events", { topics: ["series"] });

  async function expectCopies() {
    expect((await worker.cycle()).steps.filter(({ ok }) => !ok)).toEqual([]);
    const resumed = await connect(worker);
    await resumed.subscribe("events", { topics: ["series"], cursor });
    await until(() => resumed.events.length > 0, 10);
    ({ cursor } = resumed.events.at(-1));
    const onDune = (await dune.rows()).toSorted((a, b) => Date.parse(a.ingested_at) - Date.parse(b.ingested_at));

    for (const id of IDS) {
      const values = await valuesOf(worker, id);
      expect(values).not.toEqual(known[id]);
      for (const event of resumed.eventsOf("series")) if (id in event.values) known[id].set(event.ts, event.values[id]);
      expect(known[id], `${id} on the stream`).toEqual(values);

      const file = await worker.json(`/data/series.${id}.json`);
      expect(file.points, `${id} in its file`).toMatchObject(await pointsOf(worker, id, "?interval=1d"));

      const rows = onDune.filter(({ series_id }) => series_id === id);
      expect(new Map(rows.map(({ ts, value }) => [ts, Number(value)])), `${id} on Dune`).toEqual(
        new Map([...values].map(([ts, value]) => [ts, Number(value)])),
      );

      const inArchive = await archivedValues(worker, id);
      expect(inArchive.size).toBeGreaterThan(4);
      expect(inArchive, `${id} in the archive`).toEqual(new Map([...values].slice(0, inArchive.size)));
    }
  }

  await chain.mine({ blocks: 60, transfers: 30 });
  await expectCopies();
  await chain.reorg(70, { blocks: 71, transfers: 9 });
  await expectCopies();
  await worker.redeploy(configWith({ series: [{ ...volume, value: ({ event }) => 2n * event.args.value }] }));
  await expectCopies();
});

test("the archive gets the last point of a contract that has ended", async () => {
  const chain = await eventChain({ history: { blocks: 300, transfers: 150 } });
  const contracts = { Token: { ...Token, endBlock: START + 130 } };
  const worker = await chain.deploy(configWith({ contracts }), NO_AUDIT);
  await worker.cycle({ steps: ["index", "archive"] });
  expect((await valuesOf(worker, "volume")).size).toBeGreaterThan(4);
  for (const id of IDS) expect(await archivedValues(worker, id)).toEqual(await valuesOf(worker, id));
});

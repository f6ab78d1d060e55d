// @module-tag slow
// Opens what each release stored, as `record.test.ts` recorded it from that release's own code. Recordings never change.
import { brotliDecompressSync } from "node:zlib";
import { mapValues, omit, pick } from "es-toolkit";
import { afterEach, describe, expect, test, vi } from "vitest";
import { clock } from "../support/clock.ts";
import { deploy, untilByAlarm } from "../support/deployment.ts";
import { duneNode } from "../support/dune.ts";
import { answersAt, dataIn, expected, interceptFetch, SCENARIOS } from "./scenarios.ts";
import { loadStorage } from "./storage.ts";

const recordings = Object.entries(
  import.meta.glob("./[0-9]*/*.base64", { eager: true, query: "?raw", import: "default" }),
);

afterEach(() => vi.restoreAllMocks());

/** Today's code on the state's storage, with the chains gone, and Dune holding what it held then. */
async function open(config, { atMs, variables, duneWrites, storage }) {
  clock.set(new Date(atMs).toISOString());
  vi.spyOn(console, "error").mockReturnValue();
  const dune = await duneNode();
  for (const [path, init] of duneWrites) expect((await fetch(dune.url + path, init)).ok).toBe(true);
  interceptFetch(dune);
  const worker = await deploy(config, variables);
  await loadStorage(storage);
  await worker.kill();
  return { worker, dune };
}

/** In the release a rebuild also emptied lending's polled prices and symbols. They are now kept, so need not be null. */
function afterRebuild({ answers, ...state }) {
  const wasEmptied = (key, value) =>
    value === null && /^(symbol|price|pricesPolledAt|healthFactor|(collateral|weightedCollateral|debt)Usd)$/.test(key);
  const withoutEmptied = (answer) =>
    JSON.parse(JSON.stringify(answer), (key, value) => (wasEmptied(key, value) ? undefined : value));
  const isLending = (route) => route.startsWith("/v1/lending/");
  return {
    ...state,
    answers: mapValues(answers, (answer, route) => (isLending(route) ? withoutEmptied(answer) : answer)),
  };
}

async function expectData(worker, { answers, atMs }, routes = Object.keys(answers)) {
  expect(await answersAt(worker, routes, atMs)).toMatchObject(dataIn(pick(answers, routes)));
}

const mismatchesIn = ({ sources }) => sources.map(({ audit }) => audit?.mismatches ?? []);

/** Each row that Dune was sent in these writes, as the simulator counts them. */
async function duneRowsAfter(writes) {
  const dune = await duneNode();
  for (const [path, init] of writes) await fetch(dune.url + path, init);
  return dune.latest("loop_observations");
}

describe.each(recordings.map(([path, packed]) => [path.match(/^\.\/(\d+\/[\w-]+)/)[1], packed]))("%s", (id, packed) => {
  const { config, routes, upstreams } = SCENARIOS[id.split("/")[1]];
  const recording = JSON.parse(brotliDecompressSync(Buffer.from(packed, "base64")));
  const { atRest } = recording;
  const underWay = recording.underWay.map(afterRebuild);
  const rebuilt = upstreams ? undefined : underWay.at(-1);

  const named = atRest.map((state) => [state.name, state]);

  test.each(named)("%s: answers as it did, and loses nothing while its upstreams are gone", async (_, state) => {
    const { worker, dune } = await open(config(), state);
    expect(await answersAt(worker, Object.keys(state.answers), state.atMs)).toMatchObject(expected(state.answers));

    await dune.resetStats();
    await worker.cycle();
    await expectData(worker, state, routes);
    const { "/v1/status": status } = await answersAt(worker, ["/v1/status"], state.atMs);
    expect(mismatchesIn(status.body).map(({ length }) => length > 0)).toEqual(
      mismatchesIn(state.answers["/v1/status"].body).map(({ length }) => length > 0),
    );
    expect((await dune.stats()).writes, "writes to Dune").toEqual([]);

    if (!rebuilt || !state.rebuilds) return;
    for (const source of worker.config.sources) await worker.command({ name: "rebuild" }, source.id);
    await expectData(worker, rebuilt);
  });

  for (const settled of underWay) {
    for (const [index, state] of settled.states.entries()) {
      const tags = index === Math.floor(settled.states.length / 2) ? [] : ["slow"];

      test(`${state.name}: is carried on to the answers that the release came to`, { tags }, async () => {
        const { worker, dune } = await open(config(), state);
        if (upstreams) await worker.redeploy(worker.config, await upstreams(worker.config));
        // A page of rows is either whole, or says that it is not.
        for (const [route, { status, body }] of Object.entries(await answersAt(worker, routes, settled.atMs))) {
          const whole = settled.answers[route].body;
          if (status === 200 && body.freshness.complete && !body.freshness.stale)
            expect(body, route).toMatchObject(omit(whole, ["freshness"]));
        }

        await worker.cron();
        await untilByAlarm(async () => (await worker.schedulerState()).finished > 0);
        await worker.cycle(upstreams ? {} : { steps: ["index"] });
        await expectData(worker, settled);
        if (upstreams) {
          const sent = await dune.latest("loop_observations");
          expect(sent.length).toBeGreaterThan(600);
          expect(sent).toEqual(await duneRowsAfter(atRest.at(-1).duneWrites));
        }
      });
    }
  }
});

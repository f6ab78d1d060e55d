// Records what a release stores: `RECORD_FORMAT=<n> npm test -- stored/record`, in a checkout of that release.
import { brotliCompressSync } from "node:zlib";
import { expect, inject, test, vi } from "vitest";
import { duneNode } from "../support/dune.ts";
import { answersAt, DUNE_URL, interceptFetch, SCENARIOS, withUpstreamsGone } from "./scenarios.ts";
import { dumpStorage } from "./storage.ts";

const STATE_ROUTES = ["/health", "/v1/status", "/v1/coverage"];

async function record({ routes, files = [], play }) {
  const dune = await duneNode();
  const duneWrites = interceptFetch(dune);
  const recording = { atRest: [], underWay: [] };
  const stateOf = async (worker, name) => ({
    name,
    atMs: Date.now(),
    variables: withUpstreamsGone(worker.variables),
    duneWrites: [...duneWrites],
    storage: await dumpStorage(worker.config),
  });

  const recorder = {
    duneVariables: { ...dune.variables, DUNE_API_URL: DUNE_URL },

    async atRest(worker, name, { rebuilds = true } = {}) {
      await worker.post("/admin/pause");
      const state = await stateOf(worker, name);
      const answers = await answersAt(worker, [...STATE_ROUTES, ...routes, ...files], state.atMs);
      recording.atRest.push({ ...state, rebuilds, answers });
    },

    /** Keeps the storage as it is after each write that `work` makes to D1 or the manifest, and then the answers that it came to. */
    async during(worker, name, work, settledRoutes = [...routes, ...files]) {
      const states = [];
      const keep = async () => states.push(await stateOf(worker, `${name}, after write ${states.length + 1}`));
      worker.d1.after = async (sql) => {
        if (/^\s*(insert|replace|update)/im.test(sql) && !sql.includes("d1_migrations")) await keep();
      };
      worker.r2.after = async (method, key) => {
        if (method === "put" && key === "manifest.json") await keep();
      };
      await work();
      worker.d1.after = null;
      worker.r2.after = null;
      const atMs = Date.now();
      recording.underWay.push({ states, atMs, answers: await answersAt(worker, settledRoutes, atMs) });
    },

    async rebuild(worker, sources = worker.config.sources.map(({ id }) => id)) {
      await worker.redeploy(worker.config, withUpstreamsGone(worker.variables));
      for (const id of sources) {
        await recorder.during(worker, `rebuilding ${id}`, () => worker.command({ name: "rebuild" }, id), routes);
      }
    },
  };
  await play(recorder);
  vi.restoreAllMocks();
  return recording;
}

test.runIf(inject("recordFormat")).each(Object.entries(SCENARIOS))("record %s", async (name, scenario) => {
  // The states are much alike, so this is a hundredth of their size.
  const packed = brotliCompressSync(JSON.stringify(await record(scenario))).toString("base64");
  await expect(`${packed}\n`).toMatchFileSnapshot(`${inject("recordFormat")}/${name}.json.br.base64`);
});

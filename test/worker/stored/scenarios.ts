// The deployments whose storage is recorded from each release. `record.test.ts` plays them in a checkout of the
// release, and `upgrade.test.ts` opens what they left in today's code.
import { expect, vi } from "vitest";
import { defineConfig, LOOP_REGISTRY, loop } from "../../../src/index.ts";
import { createChain } from "../../../src/sim/evm/chain.ts";
import { chainFor } from "../../../src/sim/evm/from-source.ts";
import { clock, seconds } from "../support/clock.ts";
import { ADMIN, deploy } from "../support/deployment.ts";
import { blockHoursAgo, blocks, configOf, hoursAgo, indexer, nodeFor, tokenSeries } from "../support/evm.ts";
import { asleep, deployExchange } from "../support/exchange.ts";
import { deployLending, lendingConfig } from "../support/stellar.ts";

const AUDITED = { AUDIT_POINTS: "3" };

const INDEX = { steps: ["index"] };

/** The export's state is kept under Dune's URL, so the URL cannot be the simulator's, whose port changes. */
export const DUNE_URL = "https://dune.test";

const GONE_URL = "https://gone.test";

/** The same variables, with every upstream at an address that `interceptFetch` fails. */
export const withUpstreamsGone = (variables) => ({
  ...Object.fromEntries(
    Object.entries(variables).map(([name, value]) => [name, /^http:/.test(value) ? GONE_URL : value]),
  ),
  RPC_MAX_RETRIES: "0",
});

/** Sends what is meant for Dune to `dune`, and gives the list in which its writes gather. */
export function interceptFetch(dune) {
  const realFetch = globalThis.fetch;
  const writes = [];
  vi.spyOn(globalThis, "fetch").mockImplementation(async (target, init) => {
    const url = String(target);
    if (url.startsWith(GONE_URL)) throw new Error("Network connection lost.");
    if (!url.startsWith(DUNE_URL)) return realFetch(target, init);
    const path = url.slice(DUNE_URL.length);
    const { method, body } = init;
    if (body || method === "POST") writes.push([path, { method, body, headers: [...new Headers(init.headers)] }]);
    return realFetch(dune.url + path, init);
  });
  return writes;
}

/** Asks at a given instant, since lag and interest are worked out to the moment of asking. */
export async function answersAt(worker, routes, atMs) {
  const frozen = vi.spyOn(Date, "now").mockReturnValue(atMs);
  const answers = {};
  try {
    for (const route of routes) {
      const response = await worker.fetch(route, { headers: ADMIN });
      answers[route] = { status: response.status, body: await response.json() };
    }
  } finally {
    frozen.mockRestore();
  }
  return answers;
}

/** A later release may add fields, and reword why a source is unhealthy. All else must be as it was. */
export const expected = (answers) =>
  JSON.parse(JSON.stringify(answers), (key, value) => {
    if (key === "database") return undefined;
    return key === "reason" && /[.:]/.test(value ?? "") ? expect.any(String) : value;
  });

/** The data alone: its freshness changes once the source finds its upstream gone, and files say when they were made. */
export const dataIn = (answers) =>
  JSON.parse(JSON.stringify(answers), (key, value) =>
    ["freshness", "generatedAt", "nextAt"].includes(key) ? undefined : value,
  );

/** Loop's USD market, over the thirty hours in which one of its oracles began to revert. */
function loopConfig() {
  const block = createChain({ chainId: 1, series: [] }).blockAt(seconds("2025-11-07T12:00:00Z"));
  const usd = LOOP_REGISTRY.markets.find(({ id }) => id === "usd");
  const market = JSON.parse(JSON.stringify(usd), (key, value) => (key === "deployBlock" ? block : value));
  return defineConfig(loop({ registry: { ...LOOP_REGISTRY, markets: [market] } }));
}

const loopNode = async (config) => ({ ETH_RPC_URLS: (await nodeFor(chainFor(config.sources[0]))).url });

export const LENDING_ROUTES = [
  ...["markets", "accounts", "activity", "liquidations"].map((list) => `/v1/lending/${list}?limit=400`),
  "/v1/soroban/stellar/events?limit=400",
];

export const EXCHANGE_ROUTES = [
  ...["orders", "fills", "triggers", "positions", "events", "vaults", "deposit_receipts", "withdrawal_requests"],
  ...["withdrawal_counters", "batch_manifests", "user_batches"],
].map((list) => `/v1/exchange/${list}?limit=400`);

export const SMALL_MARKET = { history: 8, traffic: { perLedger: 3, accounts: 4, swingLedgers: 2 } };

/**
 * Each has its `config`, the `routes` that give its data, and `play`, which is handed a recorder. `files` are routes
 * that only a cycle brings up to date. `upstreams` are started for the states that cannot be carried on without them.
 */
export const SCENARIOS = {
  loop: {
    config: loopConfig,
    upstreams: loopNode,
    routes: ["/v1/series/usd.vault.spectra-sdeusd.spot_price", "/v1/snapshots/ethereum"],
    files: ["/api/markets/usd", "/data/loop.overview.json", "/data/series.usd.vault.spectra-sdeusd.spot_price.json"],
    async play(recorder) {
      clock.set("2025-11-08T18:30:00Z");
      const config = loopConfig();
      const worker = await deploy(config, { ...(await loopNode(config)), ...recorder.duneVariables, ...AUDITED });
      await recorder.during(worker, "the first cycle", () => worker.cycle({ batchSize: 600 }));
      await recorder.atRest(worker, "synced");
    },
  },

  grid: {
    config: () => configOf(tokenSeries(blockHoursAgo(29))),
    routes: ["/v1/series/supply", "/v1/series/price"],
    files: ["/data/series.supply.json"],
    async play(recorder) {
      const brokenBlocks = [{ ...blocks(20, 15), style: "missing-trie-node" }];
      const nodes = [{ lying: true, brokenBlocks }, { down: "http-401" }];
      const made = await indexer({ hours: 30, nodes, variables: { RPC_MAX_RETRIES: "0", AUDIT_POINTS: "0" } });
      const { worker } = made;
      const range = (oldest, newest) => [seconds(hoursAgo(oldest)), seconds(hoursAgo(newest)) + 1];
      await worker.cycle();
      await worker.command({ name: "accept", range: range(20, 18), reason: "pruned" });
      await made.nodes[1].set({ down: null, brokenBlocks });
      await worker.redeploy(worker.config, AUDITED);
      await worker.cycle();
      await recorder.atRest(worker, "with a hole, an accepted loss and mismatches");
    },
  },

  lending: {
    config: lendingConfig,
    routes: LENDING_ROUTES,
    files: ["/data/lending.days.json"],
    async play(recorder) {
      const { worker } = await deployLending({ spec: SMALL_MARKET });
      await worker.cycleUntilHealthy();
      await recorder.atRest(worker, "synced");
      await worker.query("UPDATE lending_accounts SET owner = 'somebody else' WHERE id = 1");
      await worker.command({ name: "audit", sample: 1_000 });
      await recorder.atRest(worker, "with a mismatch");
      await recorder.rebuild(worker);
    },
  },

  "lending-bootstrapped": {
    config: () => lendingConfig({ bootstrapIdGap: 10 }),
    routes: LENDING_ROUTES,
    async play(recorder) {
      const beyondRetention = { spec: SMALL_MARKET, options: { retention: 3 }, config: { bootstrapIdGap: 10 } };
      const { worker, node } = await deployLending(beyondRetention);
      await worker.cycle(INDEX);
      await worker.command({ name: "bootstrap", reason: "no archive" });
      await node.act("trade", 4);
      await worker.cycleUntilHealthy();
      await recorder.atRest(worker, "synced");
      await recorder.rebuild(worker);
    },
  },

  exchange: {
    config: asleep,
    routes: EXCHANGE_ROUTES,
    async play(recorder) {
      const { worker, node } = await deployExchange({ spec: { accounts: 3 }, variables: AUDITED });
      await node.act("run", { ticks: 3 });
      await node.act("trade", { records: 30 });
      await node.act("moveMoney", { events: 12 });
      await worker.cycleUntilHealthy();
      await recorder.atRest(worker, "synced");
      await worker.query("UPDATE engine_positions SET fees = '77'");
      await worker.command({ name: "audit" }, "engine");
      await recorder.atRest(worker, "with mismatches");
      await recorder.rebuild(worker);
    },
  },

  "exchange-bootstrapped": {
    config: asleep,
    routes: EXCHANGE_ROUTES,
    async play(recorder) {
      const { worker, node } = await deployExchange({ spec: { accounts: 3 }, variables: AUDITED });
      await node.act("trade", { records: 10 });
      const { offset } = await node.act("moveMoney", { events: 12 });
      await node.act("prune", { upTo: offset });
      await worker.cycle(INDEX);
      await recorder.atRest(worker, "halted at a pruned ledger", { rebuilds: false });
      await worker.command({ name: "bootstrap", reason: "pruned" }, "canton");
      await node.act("moveMoney", { events: 6 });
      await worker.cycleUntilHealthy();
      await recorder.atRest(worker, "synced");
      await recorder.rebuild(worker, ["canton"]);
    },
  },
};

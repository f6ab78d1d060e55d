import { describe, expect, test } from "vitest";
import { defineConfig, evmEvents } from "../../../src/index.ts";
import { backup, restore } from "../backup/rig.ts";
import { NO_AUDIT, sync, Token } from "../events/logs-support.ts";
import { eventChain, SOURCE } from "../events/support.ts";
import { alarms } from "../support/alarms.ts";
import { ADMIN, advance, deploy, networks, untilByAlarm } from "../support/deployment.ts";
import { blockHoursAgo, indexer, NEWEST } from "../support/evm.ts";

const KEY = "T0AAAAAAA/B0BBBBBBB/x9f3k2m8q7w1z5r4";

const busy = { id: "busy", series: "transfers", above: 2, webhookVar: "HOOK" };

function configWith(alerts, options = {}) {
  const series = [{ id: "transfers", event: "Token:Transfer" }];
  const source = evmEvents({
    ...SOURCE,
    contracts: { Token },
    on: {},
    interval: "1m",
    series,
    maxLag: "10m",
    ...options,
  });
  const derived = [{ id: "double", inputs: { transfers: "transfers" }, value: ({ transfers }) => 2 * transfers }];
  return defineConfig({ sources: [source], derived, alerts });
}

/** The history's last block opens a minute, so that each 30 further blocks complete one. */
const minute = (transfers = 0) => [{ blocks: 29, transfers }, {}];

async function watching({ alerts = [busy], history = [minute(9), minute()], options = {}, variables = {} } = {}) {
  const chain = await eventChain({ history: [{ blocks: 100 }, ...history.flat()] });
  const hook = await networks.mount("webhook");
  const worker = await chain.deploy(configWith(alerts, options), {
    ...NO_AUDIT,
    HOOK: `${hook.url}/${KEY}`,
    ...variables,
  });
  await sync(worker);
  const received = async () => (await hook.act("requests")).map(({ body }) => JSON.parse(body));
  return {
    chain,
    hook,
    worker,
    received,
    /** Waits until so many requests have come, by the objects' own alarms. */
    events: async (count) => {
      await untilByAlarm(async () => (await received()).length >= count);
      return (await received()).map(({ alert, event }) => `${alert} ${event}`);
    },
    reports: async () => (await worker.json("/v1/alerts")).alerts,
    flush: () => worker.cycle({ steps: ["alerts"] }),
  };
}

describe("alerts", () => {
  test("one fires and clears with the commits that show it, and a first sync tells nothing of the past", async () => {
    const { chain, worker, events, received, reports, flush } = await watching();
    expect((await flush()).ok).toBe(true);
    expect(await received()).toEqual([]);
    expect(await reports()).toMatchObject([{ id: "busy", above: 2, below: null, state: "ok", value: "0" }]);

    await chain.mine(...minute(3));
    expect(await events(1)).toEqual(["busy firing"]);
    expect(await received()).toMatchObject([{ series: "transfers", value: "3", state: "firing" }]);
    expect(await (await worker.fetch("/metrics")).text()).toContain('alert_firing{alert="busy",series="transfers"} 1');

    await chain.mine(...minute(4), ...minute(2));
    expect(await events(2)).toEqual(["busy firing", "busy cleared"]);

    // A minute that arrives together with the next is no back-fill.
    await chain.mine(...minute(5), ...minute());
    expect((await events(4)).slice(2)).toEqual(["busy firing", "busy cleared"]);
  });

  test("a condition that holds now fires once, through a restart, a rebuild and a restore", async () => {
    const alerts = [{ ...busy, series: "double", above: 5, for: "1m" }];
    const { worker, events, received, flush } = await watching({ alerts, history: [minute(3), minute(3)] });
    expect(await events(1)).toEqual(["busy firing"]);
    await flush();
    const restore = await worker.backUp();
    await worker.kill();
    await worker.command({ name: "rebuild" });
    await restore();
    await flush();
    expect(await received()).toHaveLength(1);
  });

  test("messages wait for a webhook that is down, in order and under their ids, and its URL shows nowhere", async () => {
    const { chain, hook, worker, events, received, reports, flush } = await watching();
    await hook.set({ status: 500 });
    await chain.mine(...minute(3));
    await events(2);
    await chain.mine(...minute());
    await sync(worker);
    const run = await flush();
    expect(run.steps).toMatchObject([{ ok: false, error: "HOOK answered HTTP 500." }]);
    expect(await reports()).toMatchObject([{ state: "ok", undelivered: 2, deliveryError: "HOOK answered HTTP 500." }]);
    const attempts = await received();
    expect(new Set(attempts.map(({ id }) => id)).size).toBe(1);

    await hook.set({ status: 200, drop: true });
    expect(JSON.stringify([await flush(), await reports()])).not.toContain(KEY.slice(-8));
    await worker.kill();
    await hook.set({ drop: false });
    await hook.resetStats();
    await advance(120);
    await worker.cron();
    expect(await events(2)).toEqual(["busy firing", "busy cleared"]);
    expect((await received())[0].id).toBe(attempts[0].id);
  });

  test("a webhook that answers 200 at any length has taken the message", async () => {
    const { hook, events, flush } = await watching({ history: [minute(5)], variables: { ON_DEMAND: "yes" } });
    await hook.set({ replyBytes: 17_000_000 });
    for (const _cycle of [1, 2]) expect((await flush()).ok).toBe(true);
    expect(await events(0)).toEqual(["busy firing"]);
  });

  test("neither its alarm nor a cycle sends again before Retry-After", async () => {
    const { chain, hook, worker, events, received, flush } = await watching();
    await hook.set({ status: 429, retryAfterSeconds: 300 });
    await chain.mine(...minute(3));
    await events(1);
    await flush();
    await hook.set({ status: 200 });
    await advance(130);
    await worker.cron();
    expect((await flush()).ok).toBe(false);
    expect(await received()).toHaveLength(1);
    await advance(180);
    expect((await flush()).ok).toBe(true);
    expect(await events(2)).toEqual(["busy firing", "busy firing"]);
  });

  test("points that arrive together are all judged, though the object has left memory", async () => {
    const { chain, worker, events, flush } = await watching({ variables: { ON_DEMAND: "yes" } });
    await flush();
    await worker.kill();
    await chain.mine(...minute(5), ...minute());
    await worker.cycle({ steps: ["index", "alerts"] });
    expect(await events(0)).toEqual(["busy firing", "busy cleared"]);

    // Over ten minutes of them are history, whether or not anything was running to see the outage.
    await worker.kill();
    await chain.mine({ blocks: 300 }, ...minute(5), ...minute());
    await worker.cycle({ steps: ["index", "alerts"] });
    expect(await events(0)).toHaveLength(2);
  });

  test("looking at a stopped instance shows it as stale, and causes no message", async () => {
    const { chain, worker, received, reports, flush } = await watching({ variables: { ON_DEMAND: "yes" } });
    await flush();
    await chain.mine({ blocks: 330 });
    for (const seconds of [0, 20]) {
      await advance(seconds);
      expect(await reports()).toMatchObject([{ state: "stale", undelivered: 0 }]);
    }
    await worker.cycle({ steps: ["index", "alerts"] });
    expect(await reports()).toMatchObject([{ state: "ok" }]);
    expect(await received()).toEqual([]);
  });

  test("the last alert of a config says that it was removed", async () => {
    const { worker, events, flush } = await watching({ history: [minute(5)] });
    await events(1);
    await flush();
    await worker.redeploy(defineConfig({ sources: worker.config.sources }));
    await advance(91);
    await alarms.bringForward(91);
    expect(await events(2)).toEqual(["busy firing", "busy removed"]);
  });

  test("so it does where only commands run, and also to a webhook that was down at first", async () => {
    const { hook, worker, events, flush } = await watching({ history: [minute(5)], variables: { ON_DEMAND: "yes" } });
    await flush();
    await worker.redeploy(defineConfig({ sources: worker.config.sources }));
    await hook.set({ status: 500 });
    expect((await flush()).steps).toMatchObject([{ error: "HOOK answered HTTP 500." }]);
    await hook.set({ status: 200 });
    expect((await flush()).steps).toMatchObject([{ ok: true }]);
    expect(await events(0)).toEqual(["busy firing", "busy removed", "busy removed"]);
    expect((await flush()).steps).toEqual([]);
  });

  test("a backup takes what is firing, and what waits, to a new deployment", { tags: "slow" }, async () => {
    const alerts = [busy, { ...busy, id: "busier", above: 4 }, { ...busy, id: "busiest", above: 6 }];
    const options = { alerts, history: [minute(5)], variables: { ON_DEMAND: "yes" } };
    const { chain, hook, worker, events, flush } = await watching(options);
    await flush();
    await hook.set({ status: 500 });
    await chain.mine(...minute(7));
    await worker.cycle({ steps: ["index", "alerts"] });
    const folder = await backup(worker);

    await Promise.all([hook.set({ status: 200 }), hook.resetStats()]);
    await chain.mine(...minute(3));
    const moved = await deploy(worker.config, worker.variables);
    await restore(moved, folder);
    await moved.cycle({ steps: ["index", "alerts"] });
    expect(await events(0)).toEqual(["busiest firing", "busier cleared", "busiest cleared"]);
  });

  test("a backup that returns to its own deployment repeats no message", { tags: "slow" }, async () => {
    const { chain, worker, events, flush } = await watching({ history: [minute(5)], variables: { ON_DEMAND: "yes" } });
    await flush();
    const folder = await backup(worker);
    await chain.mine(...minute());
    await worker.cycle({ steps: ["index", "alerts"] });
    await restore(worker, folder, { replace: true });
    await worker.cycle({ steps: ["index", "alerts"] });
    expect(await events(0)).toEqual(["busy firing", "busy cleared"]);
  });

  test("a dead source makes it stale, and the repair tells nothing of what was missed", async () => {
    const { chain, worker, events, reports, flush } = await watching({ variables: { RPC_MAX_RETRIES: "0" } });
    await flush();
    await chain.node.set({ down: "http-503" });
    await chain.mine({ blocks: 300 }, ...minute(9), ...minute());
    await worker.cron();
    expect(await events(1)).toEqual(["busy stale"]);
    expect(await reports()).toMatchObject([{ state: "stale", reason: expect.stringContaining("behind") }]);

    await chain.node.set({ down: null });
    await sync(worker);
    expect(await events(2)).toEqual(["busy stale", "busy recovered"]);
  });

  test("a database that cannot be read makes it stale too", async () => {
    const { worker, events, flush } = await watching();
    await flush();
    worker.store.beforeRead = () => {
      throw new Error("unavailable");
    };
    await worker.cron();
    await untilByAlarm(async () => /alert_state\S*stale/.test(await (await worker.fetch("/metrics")).text()));
    await advance(61);
    await worker.cron();
    expect(await events(1)).toEqual(["busy stale"]);
  });

  test("an edit judges it again, and one that is removed while firing says so", async () => {
    const { worker, events, flush } = await watching({ history: [minute(5)] });
    await events(1);
    await flush();
    const sources = worker.config.sources;
    const redeploy = async (alerts) => {
      await worker.redeploy(defineConfig({ sources, alerts }));
      await flush();
    };
    await redeploy([{ ...busy, above: 4 }]);
    await redeploy([{ ...busy, above: 5 }]);
    await redeploy([{ ...busy, id: "renamed" }]);
    await redeploy([{ ...busy, above: 9 }]);
    expect(await events(4)).toEqual(["busy firing", "busy cleared", "renamed firing", "renamed removed"]);
  });

  test("those on a private source need the token, as its values in /metrics do", async () => {
    const { worker, reports } = await watching({ options: { private: true } });
    expect(await reports()).toEqual([]);
    expect(await (await worker.fetch("/metrics")).text()).not.toContain("busy");
    expect((await worker.fetch("/metrics?series=double")).status).toBe(400);

    const response = await worker.fetch("/v1/alerts", { headers: ADMIN });
    expect(response.headers.get("Cache-Control")).toBe("private, no-store");
    expect((await response.json()).alerts).toMatchObject([{ id: "busy", state: "ok" }]);
    const metrics = await (await worker.fetch("/metrics?series=double", { headers: ADMIN })).text();
    expect(metrics).toContain('tidemark_series_value{series="double"} 0');
  });

  test("a simulation sends nothing", async () => {
    const { received, reports, flush } = await watching({ history: [minute(5)], variables: { SIMULATED: "true" } });
    await flush();
    expect(await reports()).toMatchObject([{ state: "firing", undelivered: 0 }]);
    expect(await received()).toEqual([]);
  });
});

test("a sampled series fires after its first sync, and /metrics carries its newest value when asked", async () => {
  const { worker } = await indexer({ hours: 10 });
  const hook = await networks.mount("webhook");
  const alerts = [
    { id: "any", series: "supply", above: -1, for: "3h", webhookVar: "HOOK" },
    { id: "unset", series: "supply", below: -1, webhookVar: "OTHER_HOOK" },
  ];
  await worker.redeploy(defineConfig({ ...worker.config, alerts }), { HOOK: hook.url });
  await sync(worker);
  const [{ body }] = await untilByAlarm(async () => (await hook.act("requests")).length > 0 && hook.act("requests"));
  const { value } = (await worker.json("/v1/series/supply")).points.at(-1);
  expect(JSON.parse(body)).toMatchObject({ alert: "any", event: "firing", ts: NEWEST, value });
  expect((await worker.json("/v1/alerts")).alerts[1].deliveryError).toContain("OTHER_HOOK is not set");

  const metrics = async (query) => (await worker.fetch(`/metrics${query}`)).text();
  expect(await metrics("")).not.toContain("series_value");
  const text = await metrics("?series=supply,pr*");
  expect(text).toContain(`tidemark_series_value{series="supply"} ${Number(value)}\n`);
  expect(text).toContain('tidemark_series_stale{series="price"} 0');
  expect(text).not.toContain('series="held"');
  expect(await metrics("?series=suply")).toContain("there is no series suply");
});

test("a sampled series is judged at its newest final point, though later ones are due", async () => {
  const source = { interval: "5m", finality: "finalized" };
  const { worker } = await indexer({ hours: 3, source, nodes: [{ finality: { stalledAt: blockHoursAgo(0.25) } }] });
  const hook = await networks.mount("webhook");
  const alerts = [{ id: "any", series: "supply", above: -1, webhookVar: "HOOK" }];
  await worker.redeploy(defineConfig({ ...worker.config, alerts }), { HOOK: hook.url, ON_DEMAND: "yes" });
  await worker.cycle({ steps: ["index", "alerts"] });
  const { points, freshness } = await worker.json("/v1/series/supply");
  expect(freshness).toMatchObject({ stale: false, complete: false });
  const received = (await hook.act("requests")).map(({ body }) => JSON.parse(body));
  expect(received).toMatchObject([{ event: "firing", ts: points.at(-1).ts }]);
});

import { evictDurableObject, runInDurableObject } from "cloudflare:test";
import { range } from "es-toolkit";
import { afterEach, describe, expect, test, vi } from "vitest";
import { StreamHubBase } from "../../../src/server/websocket/hub.ts";
import { seconds } from "../support/clock.ts";
import { advance, until } from "../support/deployment.ts";
import { blockHoursAgo, configOf, HOUR, hoursAgo, indexer, NEWEST, NO_AUDIT, tokenSeries } from "../support/evm.ts";
import { deployExchange, READER, sync } from "../support/exchange.ts";
import { askForTicket, connect, upgrade } from "../support/socket.ts";
import { beat, hub, nextHour, synced, TOKEN, timesOf } from "./stream-rig.ts";
import "./stream-limits.ts";

afterEach(() => vi.restoreAllMocks());

describe("a grid", () => {
  test("sends each new point as REST has it, and then the commit's summary", async () => {
    const { worker } = await synced();
    const client = await connect(worker);
    expect(await client.next("hello")).toEqual({
      type: "hello",
      sources: [{ id: "chain", topics: ["points", "changes"] }],
    });
    await client.subscribe("chain");
    expect(client.events).toEqual([]);

    await nextHour(worker);
    await until(() => client.events.length === 2);
    const { ts, block, blockTime, values } = await worker.json("/v1/snapshots/chain");
    expect(client.events).toMatchObject([
      { topic: "points", data: { ts: hoursAgo(-1), block, blockTime, values } },
      { topic: "changes", data: { ranges: [{ from: ts, to: ts, count: 1 }], series: null } },
    ]);
  });

  test("a whole back-fill arrives, each point once, and resuming from any cursor gives exactly the rest", {
    tags: "slow",
  }, async () => {
    const { worker } = await indexer({ hours: 1_200 });
    const [all, summaries] = await Promise.all([connect(worker), connect(worker)]);
    const start = await all.subscribe("chain");
    await summaries.subscribe("chain", { topics: ["changes"] });
    await sync(worker);
    await until(() => timesOf(all).length >= 1_200 && all.events.at(-1).topic === "changes");
    expect(timesOf(all).toSorted()).toEqual(range(1_199, -1, -1).map(hoursAgo));
    await until(() => summaries.events.at(-1)?.cursor === all.events.at(-1).cursor);
    expect(summaries.events).toEqual(all.events.filter(({ topic }) => topic === "changes"));

    await worker.redeploy(worker.config);
    for (const place of [-1, 0, 1, 333, 777, all.events.length - 1]) {
      const resumed = await connect(worker);
      await resumed.subscribe("chain", { cursor: (all.events[place] ?? start).cursor });
      expect(resumed.events).toEqual(all.events.slice(place + 1));
    }
  });

  test("corrections and a new series are sent too", async () => {
    const [supply, held, price] = tokenSeries(blockHoursAgo(4));
    const { worker, node } = await synced({ series: [supply, held], onChain: [price], nodes: [{ lying: true }] });
    await node.set({ lying: null });
    const { cursor } = await (await connect(worker)).subscribe("chain");
    await worker.command({ name: "reread", range: [seconds(NEWEST), seconds(NEWEST) + 1] });
    await worker.redeploy(configOf([supply, held, price]));
    await sync(worker);
    const client = await connect(worker);
    await client.subscribe("chain", { cursor });
    expect(client.eventsOf("changes").map(({ series }) => series)).toEqual([null, ["price"], ["price"]]);
    expect(timesOf(client)).toHaveLength(1 + 5);
  });

  test("a commit that fails sends nothing", async () => {
    const { worker } = await synced();
    const client = await connect(worker);
    await client.subscribe("chain");
    worker.d1.before = (sql) => sql.includes('INTO "tidemark_points"') && Promise.reject(new Error("D1 is down"));
    await nextHour(worker);
    await beat();
    await client.next("freshness");
    expect(client.events).toEqual([]);
  });

  test("a cursor that a restore took away is refused, though its number is given out again", async () => {
    const { worker } = await synced();
    const restore = await worker.backUp();
    const client = await connect(worker);
    await client.subscribe("chain");
    await nextHour(worker);
    await until(() => client.events.length === 2);
    await restore();
    await sync(worker);
    expect(await client.next("error")).toMatchObject({ source: "chain", error: { code: "cursor_unknown" } });
    for (const cursor of [client.events[1].cursor, "nonsense", ""]) {
      expect((await client.subscribe("chain", { cursor })).error.code).toBe("cursor_unknown");
    }
    expect(client.events).toHaveLength(2);
  });

  test("after unsubscribing nothing more is sent", async () => {
    const { worker } = await synced();
    const [leaver, stayer] = await Promise.all([connect(worker), connect(worker)]);
    await Promise.all([leaver.subscribe("chain"), stayer.subscribe("chain")]);
    leaver.send({ type: "unsubscribe", source: "chain" });
    await leaver.next("unsubscribed");
    await nextHour(worker);
    await until(() => stayer.events.length === 2);
    expect(leaver.events).toEqual([]);
  });
});

describe("the hub", () => {
  test("freshness frames tell quiet from stalled, and an error stands in while D1 is down", async () => {
    const { worker } = await synced();
    const client = await connect(worker);
    await client.subscribe("chain");
    const afterBeat = async (wait) => {
      client.frames.length = 0;
      await beat("anonymous", wait);
      return client.next("freshness", "error");
    };
    const quiet = { through: NEWEST, lagSeconds: 0, ageSeconds: expect.any(Number), stale: false, complete: true };
    expect(await afterBeat()).toMatchObject({ source: "chain", caughtUp: true, freshness: quiet });
    expect((await afterBeat(5 * HOUR)).freshness).toMatchObject({ through: NEWEST, stale: true });
    worker.d1.before = () => Promise.reject(new Error("D1 is down"));
    expect((await afterBeat()).error.code).toBe("unavailable");
    worker.d1.before = null;
    await sync(worker);
    await until(() => timesOf(client).length === 5);
  });

  test("subscriptions outlast hibernation", async () => {
    const { worker } = await synced();
    const client = await connect(worker);
    await client.subscribe("chain", { topics: ["points"] });
    for (const count of [1, 2]) {
      await evictDurableObject(hub());
      client.socket.send("ping");
      await client.next("pong");
      await nextHour(worker);
      await until(() => client.events.length === count);
    }
    expect(timesOf(client)).toEqual([hoursAgo(-1), hoursAgo(-2)]);
  });

  test("with no subscriber a source calls each hub once, and again as soon as one comes", async () => {
    const committed = vi.spyOn(StreamHubBase.prototype, "committed");
    const { worker } = await synced({ variables: NO_AUDIT });
    await nextHour(worker);
    committed.mockClear();
    await nextHour(worker);
    expect(committed).not.toHaveBeenCalled();
    expect(await runInDurableObject(hub(), (_, { storage }) => storage.getAlarm())).toBeNull();

    await evictDurableObject(hub());
    await (await connect(worker)).subscribe("chain");
    await nextHour(worker);
    await until(() => committed.mock.calls.length === 2);
  });

  test("a hundred subscribers cost the reads of one, and a quiet beat reads only the progress", async () => {
    const { worker } = await synced();
    const clients = await Promise.all(range(100).map(() => connect(worker)));
    await Promise.all(clients.map((client) => client.subscribe("chain")));
    const reads = [];
    worker.d1.before = (sql) => sql.includes('from "tidemark_commits" where (') && reads.push(sql);
    await nextHour(worker);
    await until(() => clients.every(({ events }) => events.length === 2));
    await beat();
    expect(reads.length).toBeLessThanOrEqual(3);
    reads.length = 0;
    await beat();
    expect(reads).toEqual([]);
  });

  test("a hub that hangs holds up no indexing", async () => {
    vi.spyOn(StreamHubBase.prototype, "committed").mockImplementation(() => scheduler.wait(600_000));
    const { worker } = await synced();
    expect((await worker.health()).status).toBe(200);
  });
});

describe("private streams", () => {
  test("need a token, in a header or exchanged for a ticket, and never take one from the URL", async () => {
    const { worker } = await deployExchange({ variables: { ADMIN_TOKEN: "ünusual/+= token" } });
    for (const options of [{ token: TOKEN }, { token: "ünusual/+= token" }, { headers: READER }]) {
      const client = await connect(worker, options);
      expect(client.response.headers.get("Sec-WebSocket-Protocol")).toBe("tidemark");
      expect((await client.subscribe("engine")).type).toBe("subscribed");
    }
    for (const options of [{}, { headers: { "Tidemark-Audience": "trusted" } }]) {
      const client = await connect(worker, options);
      expect((await client.next("hello")).sources).toEqual([]);
      expect((await client.subscribe("engine")).error.code).toBe("unauthorized");
    }
    expect((await upgrade(worker, { query: `?token=${TOKEN}` })).status).toBe(400);
    const garbled = { "Sec-WebSocket-Protocol": "tidemark, ticket.*" };
    for (const options of [{ token: "wrong" }, { headers: { Authorization: "Bearer wrong" } }, { headers: garbled }]) {
      expect((await upgrade(worker, options)).status).toBe(401);
    }
  });

  test("take no token as a subprotocol, and a ticket only once, for 30 s and for nothing else", async () => {
    const { worker } = await deployExchange();
    for (const offered of [
      `bearer.${btoa(TOKEN).replaceAll("=", "")}`,
      `ticket.${TOKEN}`,
      `ticket.${crypto.randomUUID()}`,
    ]) {
      const headers = { "Sec-WebSocket-Protocol": `tidemark, ${offered}` };
      const refused = await upgrade(worker, { headers });
      expect([refused.status, (await refused.json()).error.message]).toEqual([
        401,
        expect.stringContaining("POST /v1/stream/ticket"),
      ]);
      expect((await worker.fetch("/v1/exchange/orders", { headers })).status).toBe(401);
    }
    const issue = async () => (await (await askForTicket(worker, TOKEN)).json()).ticket;
    const [ticket, late] = [await issue(), await issue()];
    expect((await askForTicket(worker, ticket)).status).toBe(401);
    // A ticket outlasts the hub's memory, and opens a socket when readers without a token can open none.
    await worker.redeploy(worker.config, { ANONYMOUS_ROWS_PER_DAY: "0" });
    expect((await (await connect(worker, { ticket })).subscribe("engine")).type).toBe("subscribed");
    expect((await upgrade(worker, { ticket })).status).toBe(401);
    await advance(31);
    expect((await upgrade(worker, { ticket: late })).status).toBe(401);
  });

  test("one socket follows several sources, by topic, and REST is never behind it", async () => {
    const { worker, node } = await deployExchange();
    const client = await connect(worker, { token: TOKEN });
    await client.subscribe("engine", { topics: ["fills"] });
    await client.subscribe("canton", { topics: ["vaults"] });
    const behind = [];
    client.socket.addEventListener("message", ({ data }) => {
      const seq = JSON.parse(data).events?.at(-1).data.seq;
      if (seq)
        behind.push(
          worker.json("/v1/exchange/events?limit=1", { headers: READER }).then(({ items }) => items[0].seq < seq),
        );
    });
    await node.act("trade", { records: 600 });
    await node.act("moveMoney", { events: 30 });
    await sync(worker);
    const fills = await worker.query("SELECT seq FROM engine_events WHERE type = 'fill'");
    await until(() => client.eventsOf("fills").length === fills.length && client.eventsOf("vaults").length > 0);
    expect(new Set(client.events.map(({ topic }) => topic))).toEqual(new Set(["fills", "vaults"]));
    expect(new Set(await Promise.all(behind))).toEqual(new Set([false]));
  });

  test("a slow client gets one window, holds up nobody, loses nothing, and is closed in the end", {
    tags: "slow",
  }, async () => {
    // It takes more records to fill a window than the Free plan stores in a day.
    const { worker, node } = await deployExchange({ variables: { CLOUDFLARE_PLAN: "paid" } });
    const clients = await Promise.all([true, false, false].map((acks) => connect(worker, { token: TOKEN, acks })));
    const [quick, slow, dead] = clients;
    for (const client of clients) await client.subscribe("engine");
    await node.act("trade", { records: 6_000 });
    await sync(worker, "engine");
    const { seq } = await node.act("books");
    await until(() => quick.events.length === seq);
    expect(quick.events.map(({ data }) => data.seq)).toEqual(range(1, seq + 1));
    expect(quick.size).toBeGreaterThan(1_500_000);
    expect(slow.size).toBeLessThan(1_040_000);

    dead.send({ type: "ack", id: "a guess" });
    slow.frames = slow.frames.filter(({ type }) => type === "ack");
    await beat("trusted");
    expect((await slow.next("freshness")).caughtUp).toBe(false);
    const { error } = await slow.next("error");
    const ack = JSON.stringify(await slow.next("ack"));
    expect(error).toEqual({ code: "paused", message: expect.stringContaining(`send ${ack}`) });
    slow.acks = true;
    slow.socket.send(ack);
    await until(() => slow.events.length === seq);
    expect(slow.events.map(({ cursor }) => cursor)).toEqual(quick.events.map(({ cursor }) => cursor));

    await beat("trusted", 60);
    expect(await until(() => dead.closed)).toEqual({ code: 4008, reason: expect.stringMatching(/ack.*last cursor/) });
    expect(dead.frames.filter(({ type }) => type === "error")).toHaveLength(1);
    expect(dead.size).toBeLessThan(1_040_000);
    expect([quick.closed, slow.closed]).toEqual([null, null]);

    const resumed = await connect(worker, { token: TOKEN });
    await resumed.subscribe("engine", { cursor: dead.events.at(-1).cursor });
    expect([...dead.events, ...resumed.events].map(({ data }) => data.seq)).toEqual(range(1, seq + 1));
  });
});

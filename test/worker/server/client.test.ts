import { range } from "es-toolkit";
import { formatUnits } from "viem";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createClient, TidemarkError } from "../../../src/client/index.ts";
import { evmEvents, index, table } from "../../../src/index.ts";
import { sync, Token } from "../events/logs-support.ts";
import { eventChain, SOURCE } from "../events/support.ts";
import { deployIdle, fill, idleSource } from "../events/tables-support.ts";
import { ADMIN, advance } from "../support/deployment.ts";
import { HOUR, indexer } from "../support/evm.ts";
import { upgrade } from "../support/socket.ts";

function clientOf(worker, options = {}) {
  const asked = [];
  const fetch = (url, init) => {
    asked.push(url.replace("https://api.test", ""));
    return worker.fetch(asked.at(-1), init);
  };
  return { client: createClient("https://api.test/", { fetch, ...options }), asked };
}

describe("tables", () => {
  const order = table(
    "order_book",
    (t) => ({ id: t.integer().primaryKey(), limit: t.bigint(), note: t.text().notNull() }),
    (c) => ({ byLimit: index().on(c.limit), byNote: index().on(c.note) }),
  );
  const rows = range(2_100).map((id) => ({ id, limit: id ? 2n ** 255n - BigInt(id) : null, note: `${id}` }));

  test("come whole, with bigints, through as many pages as it takes", async () => {
    const worker = await deployIdle([idleSource("a", { order })]);
    await fill(order, "a", rows);
    const { client, asked } = clientOf(worker);

    expect((await client.table("order_book")).items).toEqual(rows);
    expect(asked.map((path) => path.split("?")[0])).toEqual(["/v1/tables", ...Array(3).fill("/v1/tables/order_book")]);
    expect((await client.table("order_book", { order: "-limit", limit: 1_001 })).items).toEqual(rows.slice(1, 1_002));
    const ids = async (where) => (await Array.fromAsync(client.rows("order_book", { where }))).map(({ id }) => id);
    expect(await ids({ limit: rows[7].limit })).toEqual([7]);
    expect(await ids({ limit: { gt: rows[3].limit, lte: rows[1].limit } })).toEqual([2, 1]);
    expect(await ids({ note: { in: ["5", "6"] } })).toEqual([5, 6]);

    // The server would take the first for two values, and the others would widen the answer to every row.
    for (const where of [{ note: { in: ["5,6"] } }, { note: { in: [] } }, { note: undefined }, { limit: null }]) {
      await expect(ids(where)).rejects.toMatchObject({ code: "bad_parameter" });
    }
    await expect(client.table("orders")).rejects.toMatchObject({ code: "not_found", status: 404 });
  });

  test("of a private source need the token", async () => {
    const worker = await deployIdle([idleSource("a", { order }, { private: true })]);
    await fill(order, "a", rows.slice(0, 2));
    await expect(clientOf(worker).client.table("order_book")).rejects.toMatchObject({ status: 401 });
    const { items } = await clientOf(worker, { token: "the-admin-token" }).client.table("order_book");
    expect(items).toEqual(rows.slice(0, 2));
  });

  test("of a private source are in /openapi.json only for the token", async () => {
    const worker = await deployIdle([idleSource("a", { order }, { private: true })]);
    expect(await (await worker.fetch("/openapi.json")).text()).not.toContain("order_book");
    const withToken = await worker.fetch("/openapi.json", { headers: ADMIN });
    expect(withToken.headers.get("Cache-Control")).toBe("no-store");
    expect((await withToken.json()).paths).toHaveProperty(["/v1/tables/order_book"]);
  });
});

test("series and snapshots have bigints, and stale ones are thrown if that is asked for", async () => {
  const { worker } = await indexer({ hours: 30 });
  await worker.cycle({ steps: ["index"] });
  const { client } = clientOf(worker, { throwIfStale: true });

  const { points } = await worker.json("/v1/series/supply");
  const expected = points.map((point) => ({ ...point, raw: BigInt(point.raw) }));
  expect((await client.series("supply")).points).toEqual(expected);
  expect((await client.series("supply", { from: new Date(points[3].ts), limit: 2 })).points).toEqual(
    expected.slice(3, 5),
  );
  expect((await client.snapshot("chain")).values.supply).toBe(expected.at(-1).raw);

  await advance(2 * HOUR);
  await expect(client.series("supply", { maxLag: "10m" })).rejects.toMatchObject({ code: "stale", status: 503 });
  await advance(3 * HOUR);
  const refusal = await client.series("supply").catch((error) => error);
  expect(refusal).toBeInstanceOf(TidemarkError);
  expect(refusal).toMatchObject({ code: "stale", freshness: { stale: true, through: points.at(-1).ts } });
  expect((await client.series("supply", { throwIfStale: false })).freshness.stale).toBe(true);
  expect((await client.health()).ok).toBe(false);
});

test("pages give the worst of their freshness, and no block unless they share one", async () => {
  const fresh = { through: "2027-01-02T00:00:00Z", lagSeconds: 0, ageSeconds: 9, stale: false, complete: true };
  const worse = { through: "2027-01-01T00:00:00Z", lagSeconds: 7, ageSeconds: 99, stale: true, complete: false };
  const answers = [
    { tables: [] },
    { items: [{ id: 1 }], next: "a", block: 5, freshness: fresh },
    { items: [], next: "b", block: 5, freshness: worse },
    { items: [{ id: 2 }], next: null, block: 6, freshness: fresh },
  ];
  const client = createClient("https://api.test", { fetch: async () => Response.json(answers.shift()) });
  expect(await client.table("any")).toEqual({ items: [{ id: 1 }, { id: 2 }], block: null, freshness: worse });
});

test("an answer says which rows it lacks because they are only in the archive", async () => {
  const freshness = { through: null, lagSeconds: 0, ageSeconds: 0, stale: false, complete: false };
  const archived = [{ table: "any", through: "2027-01-01T00:00:00Z", manifest: "/archive/manifest.json" }];
  const answers = [
    { tables: [] },
    { items: [{ id: 1 }], next: "a", block: 5, freshness },
    { items: [{ id: 2 }], next: null, block: 5, freshness, archived },
  ];
  function newClient() {
    const left = [...answers];
    return createClient("https://api.test", { fetch: async () => Response.json(left.shift()) });
  }
  expect((await newClient().table("any")).archived).toEqual(archived);
  await expect(Array.fromAsync(newClient().rows("any"))).rejects.toMatchObject({ code: "archived" });
  expect(await Array.fromAsync(newClient().rows("any", { skipArchived: true }))).toEqual([{ id: 1 }, { id: 2 }]);
});

describe("a subscription", () => {
  /** Makes the global `WebSocket` connect to the Worker. */
  function stubWebSocket(worker) {
    class Socket extends EventTarget {
      static OPEN = 1;
      readyState = 1;
      #socket;
      constructor(_, protocols) {
        super();
        const headers = { "Sec-WebSocket-Protocol": protocols.join(", ") };
        upgrade(worker, { headers }).then(({ webSocket }) => {
          this.#socket = webSocket;
          webSocket.addEventListener("message", ({ data }) =>
            this.dispatchEvent(new MessageEvent("message", { data })),
          );
          webSocket.accept();
        });
      }
      send = (text) => this.#socket.send(text);
      close = () => this.#socket.close();
    }
    vi.stubGlobal("WebSocket", Socket);
    onTestFinished(() => vi.unstubAllGlobals());
  }

  async function firstEvents(updates, cause) {
    for await (const update of updates) {
      if (update.type === "subscribed") await cause();
      if (update.type === "events") return update.events;
    }
  }

  test("gives a private table's rows with bigints, and asks for its ticket through `fetch`", async () => {
    const chain = await eventChain({ history: { blocks: 100 } });
    const worker = await chain.deploy(evmEvents({ ...SOURCE, contracts: { Token }, private: true }));
    await sync(worker);
    stubWebSocket(worker);
    const { client, asked } = clientOf(worker, { token: "the-admin-token" });
    const signal = AbortSignal.timeout(5_000);
    const events = await firstEvents(client.subscribe("events", { topics: ["token_transfer"], signal }), async () => {
      await chain.mine({ transfers: 1 });
      await sync(worker);
    });
    expect(asked).toEqual(["/v1/tables", "/v1/stream/ticket"]);
    const { items } = await client.table("token_transfer");
    expect(items.at(-1).value).toBeTypeOf("bigint");
    expect(events.at(-1).data).toMatchObject({ type: "put", row: items.at(-1) });
  });

  test("tells of a database that cannot be read, and goes on once it can", async () => {
    const { worker } = await indexer({ hours: 3 });
    await sync(worker);
    stubWebSocket(worker);
    worker.store.beforeRead = () => Promise.reject(new Error("The database is down."));
    const types = [];
    for await (const { type } of clientOf(worker).client.subscribe("chain", { signal: AbortSignal.timeout(60_000) })) {
      types.push(type);
      worker.store.beforeRead = null;
      if (type === "subscribed") break;
    }
    expect(types).toEqual(["disconnected", "subscribed"]);
  });

  test("ends with `stale`, if that is asked for, once it has been disconnected for long", async () => {
    const { worker } = await indexer({ hours: 3 });
    stubWebSocket(worker);
    worker.store.beforeRead = () => Promise.reject(new Error("The database is down."));
    const updates = clientOf(worker).client.subscribe("chain", { throwIfStale: true });
    expect((await updates.next()).value).toEqual({ type: "disconnected" });
    await advance(HOUR);
    await expect(updates.next()).rejects.toMatchObject({ code: "stale" });
  });

  test("gives a grid's points with bigints, as `query` gives them in whole units", async () => {
    const { worker } = await indexer({ hours: 3 });
    await sync(worker);
    stubWebSocket(worker);
    const { client } = clientOf(worker);
    const [{ data }] = await firstEvents(client.subscribe("chain", { topics: ["points"] }), async () => {
      await advance(HOUR);
      await sync(worker);
    });
    const { rows } = await client.query(["supply", "price"], { interval: "hour", order: "desc", limit: 2 });
    expect(rows).toMatchObject([{ ts: data.ts, values: { supply: formatUnits(data.values.supply, 18) } }, {}]);
  });
});

test("an answer that is not the API's is named", async () => {
  const client = createClient("https://api.test", { fetch: async () => new Response("<html>", { status: 502 }) });
  await expect(client.health()).rejects.toThrow("/health answered 502, and not in JSON.");
});

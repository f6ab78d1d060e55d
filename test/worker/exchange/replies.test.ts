import * as fc from "fast-check";
import { afterEach, expect, it, vi } from "vitest";
import * as schema from "../../../src/presets/exchange/index.ts";
import { CREDENTIALS } from "../../../src/sim/exchange/options.ts";
import { dumpTables } from "../support/columns.ts";
import { ADMIN } from "../support/deployment.ts";
import { deployExchange, expectEngineMirrored, expectLedgerMirrored, sync } from "../support/exchange.ts";

afterEach(() => vi.restoreAllMocks());

/** Passes the replies to the Worker's requests for a path through `change`. */
function intercept(path, change) {
  const real = globalThis.fetch;
  return vi.spyOn(globalThis, "fetch").mockImplementation(async (url, init) => {
    const response = await real(url, init);
    return path.test(new URL(url).pathname) ? change(response, url, init) : response;
  });
}

/** Every `[parent, key]` whose key is one of these. */
function placesIn(value, keys) {
  if (typeof value !== "object" || value === null) return [];
  return Object.keys(value).flatMap((key) => [
    ...(keys.includes(key) ? [[value, key]] : []),
    ...placesIn(value[key], keys),
  ]);
}

const WRONG = [undefined, null, true, -1, 1.5, "", {}, [null]];

// The ledger signs nothing, so only a change of form can be told from the truth. In the log any change can.
const SUBJECTS = [
  {
    source: "canton",
    path: /\/v2\/updates$/,
    work: ["moveMoney", { events: 4 }],
    fields: [
      "update",
      "value",
      "events",
      "contractId",
      "templateId",
      "packageName",
      "createArgument",
      "createdAt",
      "recordTime",
      "effectiveAt",
    ],
    wrong: WRONG,
    expectMirrored: expectLedgerMirrored,
  },
  {
    source: "engine",
    path: /\/v1\/wal$/,
    work: ["trade", { records: 4 }],
    fields: ["log_id", "batches", "key_id", "first_seq", "last_seq", "sig", "records", "0"],
    wrong: [...WRONG, 0, 1e9, "k2", "ab".repeat(64), []],
    expectMirrored: expectEngineMirrored,
  },
];

it.each(SUBJECTS)("$source stores nothing of a mutated reply, and then recovers", { tags: "slow" }, async (subject) => {
  const { source, path, work, fields, wrong, expectMirrored } = subject;
  const { node, worker } = await deployExchange();
  for (const [place, value] of await fc.sample(fc.tuple(fc.nat(), fc.constantFrom(...wrong)), {
    seed: 1,
    numRuns: 25,
  })) {
    const { seq, offset } = await node.act(...work);
    let mutated;
    const spy = intercept(path, async (response) => {
      const reply = await response.json();
      const places = placesIn(reply, fields);
      const [parent, key] = places[place % places.length];
      parent[key] = value;
      mutated = `${key} = ${JSON.stringify(value)}`;
      return Response.json(reply);
    });
    await sync(worker, source);
    spy.mockRestore();
    expect(mutated).toBeDefined();
    expect((await worker.health(source)).cursor ?? 0, mutated).toBeLessThan(source === "engine" ? seq : offset);
    await sync(worker, source);
    expect((await worker.health(source)).status, mutated).toBe(200);
  }
  await expectMirrored(worker, node);
});

it("lets no token or URL out, though an upstream echoes them", async () => {
  const { node, worker } = await deployExchange({ variables: { LOG_LEVEL: "debug" } });
  await node.act("run", { ticks: 5 });
  const logs = ["log", "info", "warn", "error", "debug"].map((name) => vi.spyOn(console, name).mockReturnValue());
  const echoes = [
    (said) => Promise.reject(new Error(said)),
    (said) => new Response(said),
    (said) => Response.json({ code: said, error: said, cause: said }, { status: 400 }),
    () => Response.json({ log_id: CREDENTIALS.walToken, min_seq: 1, max_seq: 0 }),
    () => Response.json({ error: CREDENTIALS.walToken }, { status: 409 }),
  ];
  const seen = [];
  for (const echo of echoes) {
    const spy = intercept(/\/v1\/wal$|ledger-end$/, (_, url, { headers }) => echo(`${url} ${headers.authorization}`));
    seen.push(await sync(worker));
    spy.mockRestore();
    for (const path of ["/health", "/v1/status", "/metrics", "/admin/sources/engine", "/admin/sources/canton"]) {
      seen.push(await (await worker.fetch(path, { headers: ADMIN })).text());
    }
    seen.push(await worker.query("SELECT * FROM tidemark_progress"), await dumpTables(worker, schema));
  }
  const all = JSON.stringify([seen, logs.map(({ mock }) => mock.calls)]);
  expect(all).toContain("[redacted]");
  for (const secret of [CREDENTIALS.walToken, CREDENTIALS.cantonToken, node.url.split("/").at(-1)]) {
    expect(all.includes(secret), secret).toBe(false);
  }
});

it("commits a backlog's first page while the engine fails to send the second", async () => {
  // Only the Paid plan puts several pages into one commit.
  const { node, worker } = await deployExchange({ variables: { CLOUDFLARE_PLAN: "paid" } });
  await node.act("trade", { records: 2_200 });
  intercept(/\/v1\/wal$/, (response, url) =>
    url.includes("after_seq=0&") ? response : new Response("", { status: 500 }),
  );
  await sync(worker, "engine");
  const cursor = (await node.act("batchOf", { seq: 1_001 })).first_seq - 1;
  expect(await worker.health("engine")).toMatchObject({ cursor, reason: expect.stringContaining("HTTP 500") });
});

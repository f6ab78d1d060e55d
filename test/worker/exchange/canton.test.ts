import { describe, expect, it, onTestFinished, vi } from "vitest";
import * as schema from "../../../src/presets/exchange/index.ts";
import { CREDENTIALS } from "../../../src/sim/exchange/options.ts";
import { dumpTables } from "../support/columns.ts";
import { advance } from "../support/deployment.ts";
import { asleep, deployExchange, expectLedgerMirrored, listAll, sync } from "../support/exchange.ts";

const vault = (payload, template = "#exchange:Exchange.Vault:Vault") => ({
  template,
  payload: { owner: "alice::1220", asset: "USDC", balance: "1.0000000000", ...payload },
});

async function mirrored(events = 200, options = {}) {
  const { node, worker } = await deployExchange(options);
  const { offset } = await node.act("moveMoney", { events });
  await sync(worker, "canton");
  return { node, worker, offset };
}

const statusOf = async (worker) => (await worker.json("/v1/status")).sources.find(({ id }) => id === "canton");
const coverageOf = async (worker) => (await worker.json("/v1/coverage")).sources.find(({ id }) => id === "canton");
const lastContract = async (node) => (await node.act("books")).contracts.at(-1);

describe("polling", () => {
  it("is healthy on an empty ledger, and passes offsets that hold nothing of ours", async () => {
    const { node, worker } = await mirrored(0);
    expect(await worker.health("canton")).toMatchObject({ status: 200, cursor: null, head: 0, missing: 0 });
    await node.act("skipOffsets", { count: 5_000 });
    await sync(worker, "canton");
    expect(await worker.health("canton")).toMatchObject({ status: 200, cursor: 5_000, missing: 0 });
  });

  it.each(["3.4", "3.5"])("halves its limit on a 413 from %s, and remembers it", async (version) => {
    const { node, worker } = await mirrored(900, { options: { version, elementCap: 30 } });
    expect((await node.stats()).refusals).toEqual({ 413: 3 });
    await expectLedgerMirrored(worker, node);
  });

  it("asks for a nearer end after a timeout", async () => {
    const { node, worker, offset } = await mirrored(150, { options: { widestSpan: 40 } });
    for (let cycles = 0; cycles < 12 && (await worker.health("canton")).cursor !== offset; cycles++)
      await sync(worker, "canton");
    expect((await node.stats()).refusals[503]).toBeGreaterThan(0);
    await expectLedgerMirrored(worker, node);
  });

  it("follows a contract through a package upgrade and through reassignments", async () => {
    const { node, worker } = await deployExchange();
    await node.act("assign", vault());
    const { contractId } = await lastContract(node);
    await node.act("unassign", { contractId });
    await sync(worker, "canton");
    expect(await listAll(worker, "vaults")).toMatchObject([{ contractId, status: "active" }]);

    await node.act("assign", { contractId });
    await node.act("upgradePackage");
    await node.act("transact", { archive: [contractId], create: [vault({ addedLater: true })] });
    await sync(worker, "canton");
    const [old, upgraded, ...others] = await listAll(worker, "vaults");
    expect([old.status, upgraded.status, upgraded.payload.addedLater, others]).toEqual([
      "archived",
      "active",
      true,
      [],
    ]);
    expect(upgraded.templateId).not.toBe(old.templateId);
  });

  it("goes stale when the participant has lost its synchronizer, though it answers", async () => {
    const { node, worker } = await mirrored(10);
    await node.set({ cutOff: true });
    await advance(120);
    await sync(worker, "canton");
    expect(await worker.health("canton")).toMatchObject({
      status: 503,
      reason: expect.stringContaining("no synchronizer"),
    });
    await node.set({ synchronizersStatus: 500 });
    await sync(worker, "canton");
    expect((await worker.health("canton")).status).toBe(503);
    await node.set({ cutOff: null, synchronizersStatus: null });
    await sync(worker, "canton");
    expect((await worker.health("canton")).status).toBe(200);
  });

  it.each([400, 403, 404])("asks after the synchronizers only once if that is a %i", async (synchronizersStatus) => {
    const { node, worker } = await mirrored(10, { options: { synchronizersStatus } });
    for (let cycles = 0; cycles < 3; cycles++) await sync(worker, "canton");
    expect((await node.stats()).refusals).toEqual({ [synchronizersStatus]: 1 });
    expect(await worker.health("canton")).toMatchObject({ status: 200, reason: null });
  });
});

describe("a backlog of several replies", () => {
  /** `answer` gets each request for updates, counted from 1, and may reply in the participant's place. */
  async function catchUp(answer) {
    const { node, worker, offset } = await mirrored(30, { variables: { CLOUDFLARE_PLAN: "paid" } });
    await node.act("moveMoney", { events: 900 });
    const { fetch } = globalThis;
    let count = 0;
    const spy = vi.spyOn(globalThis, "fetch").mockImplementation(async (url, init) => {
      const reply = String(url).includes("/v2/updates") && (await answer(++count, node));
      return reply || fetch(url, init);
    });
    onTestFinished(() => spy.mockRestore());
    await sync(worker, "canton");
    expect(count).toBeGreaterThan(1);
    return { node, worker, offset };
  }

  it("is read whole though a later reply fails", async () => {
    const { node, worker } = await catchUp((count) => count === 2 && new Response("", { status: 500 }));
    await expectLedgerMirrored(worker, node);
  });

  it("takes no later reply from another participant", async () => {
    const { worker, offset } = await catchUp(async (count, node) => {
      if (count === 2) await node.set({ participantId: "other::1220bb" });
    });
    expect(await worker.health("canton")).toMatchObject({ state: "halted", cursor: offset });
  });
});

describe("another participant behind the same URL", () => {
  const ANOTHER = { participantId: "other::1220bb" };

  it.each([
    ["is ahead of the cursor", ANOTHER, 30, "another participant"],
    ["ends at the cursor", ANOTHER, 0, "another participant"],
    ["will not give its id", { idStatus: 403 }, 30, "does not give its id"],
  ])("halts the source if it %s, until the first is back", async (_, options, events, reason) => {
    const { node, worker, offset } = await mirrored(30);
    await node.set(options);
    await node.act("moveMoney", { events });
    await worker.kill();
    await sync(worker, "canton");
    const halted = { status: 503, state: "halted", cursor: offset, reason: expect.stringContaining(reason) };
    expect(await worker.health("canton")).toMatchObject(halted);

    await node.set({ participantId: null, idStatus: null });
    await sync(worker, "canton");
    expect((await worker.health("canton")).status).toBe(200);
    await expectLedgerMirrored(worker, node);
  });

  it("is taken over by a bootstrap, which records the old offsets as lost", async () => {
    const { node, worker } = await mirrored(30);
    await node.set(ANOTHER);
    const { offset } = await node.act("moveMoney", { events: 30 });
    await worker.command({ name: "bootstrap", reason: "moved" }, "canton");
    expect((await worker.health("canton")).status).toBe(200);
    expect((await coverageOf(worker)).lost).toMatchObject([{ from: 1, to: offset }]);
    await expectLedgerMirrored(worker, node, { activeOnly: true });
  });

  it("is not mixed into a bootstrap that began with the first", async () => {
    const { node, worker, offset } = await mirrored(30, { options: { elementCap: 10 } });
    worker.store.after = ({ tables }) => tables.includes("ledger_snapshot") && node.set(ANOTHER);
    await worker.command({ name: "bootstrap", reason: "to be sure" }, "canton");
    const halted = { state: "halted", cursor: offset, reason: expect.stringContaining("Bootstrap again") };
    expect(await worker.health("canton")).toMatchObject(halted);

    await worker.command({ name: "bootstrap", reason: "moved" }, "canton");
    expect((await coverageOf(worker)).lost).toMatchObject([{ from: 1, to: offset }]);
    await expectLedgerMirrored(worker, node, { activeOnly: true });
  });

  it("cannot be told from one that never gave its id, which is read all the same", async () => {
    const { node, worker } = await mirrored(30, { options: { idStatus: 403 } });
    expect((await worker.health("canton")).status).toBe(200);
    await expectLedgerMirrored(worker, node);
  });
});

describe("tokens", () => {
  it("come from client credentials, are reused, renewed early, and replaced when refused", async () => {
    const { node, worker } = await deployExchange();
    await worker.redeploy(worker.config, {
      CANTON_TOKEN: "",
      CANTON_OAUTH_TOKEN_URL: `${node.url}/oauth/token`,
      CANTON_OAUTH_CLIENT_ID: CREDENTIALS.clientId,
      CANTON_OAUTH_CLIENT_SECRET: CREDENTIALS.clientSecret,
    });
    async function grantsAfter(event) {
      await event;
      await node.act("moveMoney", { events: 5 });
      expect((await sync(worker, "canton")).ok).toBe(true);
      return (await node.stats()).requests["/oauth/token"];
    }
    expect([await grantsAfter(), await grantsAfter(), await grantsAfter(advance(240))]).toEqual([1, 1, 2]);
    expect(await grantsAfter(node.act("revokeTokens"))).toBe(3);
    expect((await node.stats()).refusals).toEqual({ 401: 1 });
  });

  it.each([
    [{ CANTON_TOKEN: "a-wrong-secret-token" }, "the token is missing or refused"],
    [{ CANTON_PARTY: "mallory::1220" }, "cannot read as CANTON_PARTY"],
    [{ CANTON_OAUTH_CLIENT_ID: "x" }, "OAuth also needs CANTON_OAUTH_TOKEN_URL and CANTON_OAUTH_CLIENT_SECRET"],
  ])("%o is explained, without a party or a token", async (variables, reason) => {
    const { worker } = await mirrored(5, { variables });
    const health = await worker.health("canton");
    expect(health).toMatchObject({ status: 503, reason: expect.stringContaining(reason) });
    expect(health.reason).not.toMatch(/::1220|wrong-secret/);
  });
});

describe("mapping", () => {
  const template = "#custody:Custody:Account";
  const custom = (fields) => asleep({ canton: { tables: { vaults: { template, fields }, user_batches: null } } });

  it("halts exactly before a contract that lacks a field, and takes a new mapping without reading again", async () => {
    const { node, worker } = await deployExchange({ config: custom({ asset: null }) });
    const { offset } = await node.act("transact", { create: [vault({ holding: { amount: "7.5" } }, template)] });
    await node.act("transact", { create: [vault({ balance: undefined, holding: { amount: "8.5" } }, template)] });
    await sync(worker, "canton");
    expect(await worker.health("canton")).toMatchObject({
      state: "halted",
      cursor: offset,
      reason: expect.stringContaining(`${template} has no field balance`),
    });

    await node.act("prune", { upTo: offset });
    await worker.redeploy(custom({ asset: null, balance: "holding.amount" }));
    await sync(worker, "canton");
    expect(await listAll(worker, "vaults")).toMatchObject([
      { asset: null, balance: "7.5" },
      { asset: null, balance: "8.5" },
    ]);
  });

  it("halts for other templates, and keeps every row until they are changed back", async () => {
    const { node, worker } = await mirrored(30);
    const before = await dumpTables(worker, schema);
    await worker.redeploy(custom({}));
    await sync(worker, "canton");
    await worker.command({ name: "reread" }, "canton");
    expect((await worker.health("canton")).reason).toMatch(/other templates.*tidemark drop canton/);
    expect(await dumpTables(worker, schema)).toEqual(before);

    await worker.redeploy(asleep());
    await sync(worker, "canton");
    expect((await worker.health("canton")).status).toBe(200);
    await expectLedgerMirrored(worker, node);
  });

  it("keeps an Int beyond 2^53 exact", async () => {
    const { node, worker } = await deployExchange();
    const payload = { owner: "a", nextNonce: "9223372036854775807" };
    await node.act("transact", { create: [{ template: "#exchange:Exchange.Withdrawal:WithdrawalCounter", payload }] });
    await sync(worker, "canton");
    expect(await listAll(worker, "withdrawal_counters")).toMatchObject([payload]);
  });
});

describe("bootstrap", () => {
  const bootstrap = (worker) => worker.command({ name: "bootstrap", reason: "pruned" }, "canton");

  async function pruned(options, variables, events = 600) {
    const { node, worker, offset } = await mirrored(100, { options, variables, spec: { accounts: 40 } });
    const { offset: upTo } = await node.act("moveMoney", { events });
    await node.act("unassign", await lastContract(node));
    await node.act("prune", { upTo });
    await sync(worker, "canton");
    expect(await worker.health("canton")).toMatchObject({
      state: "halted",
      reason: expect.stringContaining(`up to offset ${upTo}`),
    });
    expect((await worker.health("canton")).missing).toBeGreaterThan(upTo - offset);
    return { node, worker, lost: [{ from: offset + 1, to: upTo, count: upTo - offset }] };
  }

  it.each([
    ["3.5", 20, undefined],
    ["3.4", 200, undefined],
    ["3.4", 20, 1],
  ])(
    "restarts from the active contracts of %s, capped at %i, and shows what is gone",
    async (version, elementCap, sockets) => {
      const { node, worker, lost } = await pruned({ version, elementCap });
      await bootstrap(worker);
      expect((await node.stats()).requests.WebSocket).toBe(sockets);
      await node.act("moveMoney", { events: 200 });
      await sync(worker, "canton");
      await expectLedgerMirrored(worker, node, { activeOnly: true });
      expect((await worker.health("canton")).status).toBe(200);
      expect(await coverageOf(worker)).toMatchObject({ lost, freshness: { complete: false } });
      expect(await worker.query("SELECT * FROM ledger_snapshot")).toEqual([]);

      await worker.command({ name: "audit" }, "canton");
      expect((await statusOf(worker)).audit).toMatchObject({
        mismatches: [],
        unchecked: [expect.stringContaining("pruned")],
      });
    },
  );

  it("takes a 3.4 snapshot that is too large for one step, on the Free plan", async () => {
    const { node, worker } = await deployExchange({
      options: { version: "3.4" },
      variables: { CLOUDFLARE_PLAN: "free" },
    });
    const { offset } = await node.act("transact", { create: Array.from({ length: 2_100 }, () => vault()) });
    await node.act("prune", { upTo: offset });
    await bootstrap(worker);
    expect((await node.stats()).requests.WebSocket).toBe(3);
    await expectLedgerMirrored(worker, node, { activeOnly: true });
  });

  it.each(["frame", "drop"])("does not take a socket that ends in a %s for a whole snapshot", async (socketFault) => {
    const { node, worker } = await pruned({ version: "3.4", elementCap: 20, socketFault });
    await bootstrap(worker);
    expect((await worker.health("canton")).status).toBe(503);
    await node.set({ socketFault: null });
    await sync(worker, "canton");
    await expectLedgerMirrored(worker, node, { activeOnly: true });
  });

  it("recovers from a participant that was restored to an earlier offset", async () => {
    const { node, worker, offset } = await mirrored();
    await node.act("rollBack", { offset: 40 });
    await sync(worker, "canton");
    expect(await worker.health("canton")).toMatchObject({
      state: "halted",
      cursor: offset,
      reason: expect.stringContaining("ends at offset 40"),
    });
    await bootstrap(worker);
    await expectLedgerMirrored(worker, node, { activeOnly: true });
    expect(await coverageOf(worker)).toMatchObject({
      lost: [{ from: 1, to: 40 }],
      freshness: { complete: false, stale: false },
    });
  });

  it("does not hold what an earlier ledger lost against the offsets of the next", async () => {
    const { node, worker, lost } = await pruned({}, {}, 60);
    await bootstrap(worker);
    await node.act("rollBack", { offset: 20 });
    await node.act("prune", { upTo: 0 });
    await node.set({ participantId: "other::1220bb" });
    await bootstrap(worker);
    await node.act("skipOffsets", { count: lost[0].to });
    await sync(worker, "canton");
    await bootstrap(worker);
    expect((await coverageOf(worker)).lost).toMatchObject([{ from: 1, to: 20 }]);
  });

  it("records the loss that an unfinished bootstrap found, when another takes its place", async () => {
    const { worker, offset } = await mirrored();
    await worker.query("DELETE FROM vaults");
    worker.d1.before = (sql) => sql.includes("not exists") && Promise.reject(new Error("Network connection lost."));
    await bootstrap(worker);
    await bootstrap(worker);
    worker.d1.before = null;
    await sync(worker, "canton");
    expect(await coverageOf(worker)).toMatchObject({ lost: [{ from: 1, to: offset }], freshness: { complete: false } });
  });

  it("clears the mismatch of a contract that it has brought back", async () => {
    const { worker } = await mirrored(40);
    await worker.query("UPDATE vaults SET status = 'archived', archived_offset = 1 WHERE status = 'active'");
    await worker.command({ name: "audit" }, "canton");
    expect((await worker.health("canton")).state).toBe("mismatch");
    await bootstrap(worker);
    expect((await worker.health("canton")).status).toBe(200);
  });

  it("discards the copies of a reread that it ends", async () => {
    const { node, worker } = await mirrored(40);
    worker.store.before = ({ writes }) => writes.some(({ staged }) => staged) && Promise.reject(new Error("Lost."));
    await worker.command({ name: "reread" }, "canton");
    await bootstrap(worker);
    expect((await worker.tableNames()).join()).not.toContain("tidemark_staged_");
    await expectLedgerMirrored(worker, node);
  });

  it("loses nothing on a mirror that is whole", async () => {
    const { node, worker } = await mirrored();
    await node.act("moveMoney", { events: 30 });
    await bootstrap(worker);
    await expectLedgerMirrored(worker, node);
    expect(await coverageOf(worker)).toMatchObject({ lost: [], freshness: { complete: true } });
  });
});

describe("rebuild, reread and audit", () => {
  it.each([
    ["UPDATE vaults SET balance = '0'", /vaults for offset \d+ differs in balance/],
    ["DELETE FROM deposit_receipts", /deposit_receipts for offset \d+ is missing/],
    ["UPDATE vaults SET status = 'active'", /is not archived there/],
    ["UPDATE vaults SET status = 'archived'", /is archived, but was active at offset \d+/],
    [
      "INSERT INTO vaults (number, contract_id, template_id, status, created_offset, created_at, payload) VALUES (999999, 'x', 'x', 'active', 1, '', '{}')",
      /the ledger has \d+ active contracts/,
    ],
  ])("finds %s, and a rebuild cures it", async (damage, mismatch) => {
    const { worker } = await mirrored();
    const before = await dumpTables(worker, schema);
    await worker.query(damage);
    await worker.command({ name: "audit" }, "canton");
    expect(await worker.health("canton")).toMatchObject({
      status: 503,
      state: "mismatch",
      reason: expect.stringMatching(mismatch),
    });
    await worker.command({ name: "rebuild" }, "canton");
    expect(await dumpTables(worker, schema)).toEqual(before);
    expect((await worker.health("canton")).status).toBe(200);
  });

  it("finds no fault in a contract that is between synchronizers, and on two pages of a snapshot", async () => {
    const { node, worker } = await deployExchange({ options: { elementCap: 10, repeats: true } });
    await node.act("transact", { create: Array.from({ length: 30 }, () => vault()) });
    await node.act("unassign", (await node.act("books")).contracts[0]);
    await sync(worker, "canton");
    await worker.command({ name: "audit" }, "canton");
    expect((await statusOf(worker)).audit).toMatchObject({ checked: 61, mismatches: [], unchecked: [] });
  });

  it("halts on the archive of a contract that it never saw, and a reread from before its creation cures that", async () => {
    const { node, worker, offset } = await mirrored(50);
    await node.act("transact", { create: [vault()] });
    const { contractId } = await lastContract(node);
    await sync(worker, "canton");
    for (const table of ["vaults", "ledger_events"])
      await worker.query(`DELETE FROM ${table} WHERE contract_id = ?`, contractId);
    await node.act("transact", { archive: [contractId] });
    await sync(worker, "canton");
    expect((await worker.health("canton")).reason).toContain("archives a contract that was never seen");
    await worker.command({ name: "reread", range: [offset - 9, offset] }, "canton");
    await expectLedgerMirrored(worker, node);
  });

  it.each([0, 40])("deletes nothing for a reread of a ledger that was reset to offset %i", async (offset) => {
    const { node, worker } = await mirrored();
    const before = await dumpTables(worker, schema);
    const events = await worker.query("SELECT * FROM ledger_events");
    await node.act("rollBack", { offset });
    await worker.command({ name: "reread" }, "canton");
    expect((await worker.health("canton")).status).toBe(503);
    expect(await dumpTables(worker, schema)).toEqual(before);
    expect(await worker.query("SELECT * FROM ledger_events")).toEqual(events);
  });

  it("deletes nothing for a reread after a move to a participant whose offsets are lower", async () => {
    const { node, worker } = await mirrored(40);
    // The first participant had the same contracts, at other offsets.
    await worker.query('UPDATE ledger_events SET "offset" = "offset" + 1000');
    await node.set({ participantId: "other::1220bb" });
    await worker.command({ name: "bootstrap", reason: "moved" }, "canton");
    await node.act("skipOffsets", { count: 5 });
    await sync(worker, "canton");
    await worker.command({ name: "bootstrap", reason: "to be sure" }, "canton");
    const events = await worker.query("SELECT * FROM ledger_events");
    await worker.command({ name: "reread" }, "canton");
    expect(await worker.query("SELECT * FROM ledger_events")).toEqual(events);
  });

  it.each([[[{ name: "trim" }]], [[]]])(
    "carries on a reread from the start that the release began: %j",
    async (first) => {
      const { node, worker } = await mirrored(40);
      const chores = [
        ...first,
        { name: "clear", tables: ["vaults"] },
        { name: "replay", after: 0 },
        { name: "reopen" },
      ];
      const unread = { start: 1, cursor: 0, through: null, head: null, confirmedAt: null, chasing: null, lost: [] };
      const own = { scope: null, mapping: null, events: 0, floor: { offset: 0, events: 0 }, waived: [] };
      const state = JSON.stringify({ ...unread, ...own, audit: null, audits: [], rebuilding: true, chores });
      await worker.kill();
      if (first.length === 0) await worker.query("DELETE FROM ledger_events");
      await worker.query("UPDATE tidemark_progress SET state_version = 1, state = ? WHERE source = 'canton'", state);
      await sync(worker, "canton");
      expect((await worker.health("canton")).status).toBe(200);
      await expectLedgerMirrored(worker, node);
    },
  );

  it("deletes nothing for a reread of history that is pruned", async () => {
    const { node, worker } = await mirrored();
    await node.act("prune", { upTo: 10 });
    await worker.command({ name: "reread" }, "canton");
    expect((await worker.health("canton")).reason).toContain("nothing was deleted");
    await expectLedgerMirrored(worker, node);
  });
});

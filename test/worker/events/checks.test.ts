import { once } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { defineConfig, evmEvents, factory, primaryKey, reconcile, table } from "../../../src/index.ts";
import { ADMIN, advance, untilByAlarm } from "../support/deployment.ts";
import {
  erc20Abi,
  eventChain,
  FACTORY,
  holder,
  pairAbi,
  pairCreated,
  SOURCE,
  START,
  TOKEN,
  ZERO_ADDRESS,
} from "./support.ts";

const account = table("account", (t) => ({ address: t.hex().primaryKey(), balance: t.bigint().notNull() }));

const balanceOf = async ({ address }, { client }) => ({
  balance: await client.readContract({ address: TOKEN, abi: erc20Abi, functionName: "balanceOf", args: [address] }),
});

/** @param received What the handler credits for a transfer. */
const handler = (received = ({ args }) => args.value) =>
  async function transfer({ event, context }) {
    for (const [address, amount] of [
      [event.args.from, -event.args.value],
      [event.args.to, received(event)],
    ]) {
      if (address === ZERO_ADDRESS) continue;
      await context.db
        .insert(account)
        .values({ address, balance: amount })
        .onConflictDoUpdate((row) => ({ balance: row.balance + amount }));
    }
  };
const correct = handler();

const token = ({ transfer = correct, checks = [reconcile(account, balanceOf)], ...options } = {}) =>
  evmEvents({
    ...SOURCE,
    contracts: { Token: { abi: erc20Abi, address: TOKEN, startBlock: START } },
    tables: { account },
    on: { "Token:Transfer": transfer },
    checks,
    ...options,
  });

const [RICH, POOR] = [holder(900), holder(901)];
const pay = (from, to, value) => ({ transactions: [{ transfer: { from, to, value: String(value) } }] });

/** Blocks 0, 41 and 82 have one transfer each, and the last of those is final. */
const history = [
  pay(ZERO_ADDRESS, RICH, 1_000),
  { blocks: 40, transfers: 30 },
  pay(RICH, POOR, 10),
  { blocks: 40, transfers: 30 },
  pay(RICH, POOR, 7),
  { blocks: 100, transfers: 30 },
];
const [FIRST_PAYMENT, SECOND_PAYMENT] = [START + 41, START + 82];

const status = async (worker) => (await worker.json("/v1/status", { headers: ADMIN })).sources[0];

async function balances(worker) {
  const { items } = await worker.json("/v1/tables/account?limit=1000", { headers: ADMIN });
  return Object.fromEntries(items.map(({ address, balance }) => [address, balance]));
}

/** The first cycle reads the history, and the second is sure to check it. */
async function synced(chain, source, variables) {
  const worker = await chain.deploy(source, variables);
  await worker.cycle();
  await worker.cycle();
  return worker;
}

/** With no audit so far, so that the tables are as the node's faults left them. */
async function unaudited(chain, source) {
  const worker = await chain.deploy(source, { AUDIT_POINTS: "0" });
  await worker.cycleUntilHealthy();
  return worker;
}

async function resumeAudits(worker) {
  await worker.redeploy(worker.config, { AUDIT_POINTS: "3" });
  await worker.cycle();
}

describe("reconcile", () => {
  test("right tables pass, in few calls, and the status says so", async () => {
    const chain = await eventChain({ history });
    const worker = await synced(chain, token());
    await chain.resetCalls();
    await worker.cycle();
    const checked = Object.keys(await chain.balances()).length;
    expect(await status(worker)).toMatchObject({
      ok: true,
      reconciliation: { block: await chain.head(), checked, mismatches: [], unchecked: [] },
      audit: { mismatches: [], unchecked: [] },
    });
    // One multicall, and two probes which show that the node answers from the right block.
    expect(await chain.calls("eth_call")).toBe(3);
  });

  test.each([
    ["in the middle of a row's life", [{ missingLogs: [{ block: SECOND_PAYMENT }] }]],
    ["twice", [{ missingLogs: [{ block: FIRST_PAYMENT }, { block: SECOND_PAYMENT }] }]],
    ["that should have made the row", [{ missingLogs: [{ block: START }] }]],
  ])("a log that was lost %s is found and read from receipts", async (_, nodes) => {
    const chain = await eventChain({ history, nodes });
    await chain.node.set({ blooms: "zero" });
    const worker = await unaudited(chain, token());
    expect(await balances(worker)).not.toEqual(await chain.balances());
    await resumeAudits(worker);
    expect(await balances(worker)).toEqual(await chain.balances());
    expect(await status(worker)).toMatchObject({ ok: true, reconciliation: { mismatches: [] } });
  });

  test("a log that the receipts lack too is read from an endpoint that is added", async () => {
    const chain = await eventChain({
      history,
      nodes: [{ missingLogs: [{ block: SECOND_PAYMENT, fromReceipts: true }], blooms: "zero" }],
    });
    const worker = await synced(chain, token());
    expect(await worker.health()).toMatchObject({
      status: 503,
      reason: expect.stringContaining(`block ${SECOND_PAYMENT}`),
    });

    await worker.redeploy(worker.config, { RPC_URLS: `${chain.node.url},${(await chain.addNode()).url}` });
    await worker.cycle();
    expect(await balances(worker)).toEqual(await chain.balances());
    expect(await worker.health()).toMatchObject({ status: 200 });
  });

  const wrong = handler(({ args }) => (args.value === 7n ? 8n : args.value));

  test("a wrong handler is named with its block and row, until a deploy corrects it", async () => {
    const chain = await eventChain({ history });
    const worker = await synced(chain, token({ transfer: wrong }));
    const reason =
      `The handler and the chain disagree from block ${SECOND_PAYMENT}, for the row of account with address = ${POOR}. ` +
      `At block ${await chain.head()}, balance is 18 and the chain has 17. That block's logs were read again, and are right.`;
    expect(await worker.health()).toMatchObject({ status: 503, reason });
    expect((await worker.json("/v1/tables/account")).freshness.stale).toBe(true);
    expect((await worker.tableNames()).join()).not.toContain("staged");

    // The search is not repeated, and an outage clears nothing.
    await chain.resetCalls();
    await worker.cycle();
    // The sample and the second opinion, with two probes each.
    expect(await chain.calls("eth_call")).toBe(6);
    await chain.node.set({ missingMethods: ["eth_call"] });
    await worker.cycle();
    expect(await worker.health()).toMatchObject({ status: 503, reason });
    await chain.node.set({ missingMethods: [] });

    await worker.redeploy(defineConfig({ sources: [token()] }));
    await worker.cron();
    await untilByAlarm(async () => (await worker.health()).status === 200);
    expect(await balances(worker)).toEqual(await chain.balances());
  });

  test("without old state the block is not found, but the logs are audited and repaired", async () => {
    const chain = await eventChain({ history, nodes: [{ missingLogs: [{ block: FIRST_PAYMENT }], blooms: "zero" }] });
    const worker = await unaudited(chain, token());
    await chain.node.set({ prunedBelow: { block: START + 170, style: "state-pruned" } });
    await resumeAudits(worker);
    expect(await balances(worker)).toEqual(await chain.balances());
    expect((await worker.health()).status).toBe(200);
  });

  test("a reorg during a check is no difference", async () => {
    const chain = await eventChain({ history });
    await chain.mine(pay(RICH, POOR, 100));
    let reorg = null;
    const duringReorg = async (...given) => {
      await reorg?.();
      return balanceOf(...given);
    };
    const worker = await unaudited(chain, token({ checks: [reconcile(account, duringReorg)] }));
    reorg = once(() => chain.reorg(1, pay(RICH, POOR, 200), {}));
    await resumeAudits(worker);
    expect(await status(worker)).toMatchObject({ reconciliation: { mismatches: [] }, audit: { mismatches: [] } });
    await worker.cycle();
    expect(await balances(worker)).toEqual(await chain.balances());
  });

  test("a private source names no row and no value, and removing the check clears it", async () => {
    const chain = await eventChain({ history });
    const worker = await synced(chain, token({ transfer: wrong, private: true }));
    expect((await worker.health()).status).toBe(503);
    expect((await status(worker)).reconciliation.mismatches[0]).toContain(`disagree from block ${SECOND_PAYMENT}`);
    for (const path of ["/health", "/v1/status", "/metrics"]) {
      expect(await (await worker.fetch(path)).text()).not.toMatch(new RegExp(`${POOR.slice(2)}|balance is`));
    }
    await worker.redeploy(defineConfig({ sources: [token({ transfer: wrong, private: true, checks: [] })] }));
    expect((await worker.health()).status).toBe(200);
  });

  test.each([
    ["a failed request", balanceOf],
    ["a failed request that `read` catches", (...given) => balanceOf(...given).catch(() => ({ balance: 0n }))],
  ])("%s is no difference, but fails health once no row has been compared for hours", async (_, read) => {
    const chain = await eventChain({ history, nodes: [{ missingMethods: ["eth_call"] }] });
    const worker = await synced(chain, token({ checks: [reconcile(account, read)] }));
    const { ok, reconciliation } = await status(worker);
    expect({ ok, ...reconciliation }).toMatchObject({ ok: true, checked: 0, mismatches: [] });
    expect(reconciliation.unchecked[0]).toMatch(/eth_call|call to/);

    await advance(3 * 3_600);
    await chain.mine({ blocks: 3 * 1_800 });
    await worker.cycle();
    const reason = expect.stringMatching(/^The check of account has compared no row since .*(eth_call|call to)/);
    expect(await worker.health()).toMatchObject({ status: 503, reason });
    await chain.node.set({ missingMethods: [] });
    await worker.cycle();
    expect(await worker.health()).toMatchObject({ status: 200 });
  });

  test.each([
    ["a misspelt column", () => ({ balanse: 1n }), /no column balanse/],
    ["a bare value", () => 1n, /expected the columns/],
  ])("%s is no difference, but fails health until the check is corrected", async (_, read, reason) => {
    const chain = await eventChain({ history });
    const worker = await synced(chain, token({ checks: [reconcile(account, read)] }));
    const { reconciliation } = await status(worker);
    expect(reconciliation).toMatchObject({ checked: 0, mismatches: [], unchecked: [expect.stringMatching(reason)] });
    expect(await worker.health()).toMatchObject({ status: 503, reason: expect.stringMatching(reason) });
    await worker.redeploy(defineConfig({ sources: [token()] }));
    await worker.cycle();
    expect(await worker.health()).toMatchObject({ status: 200 });
  });

  test("a row that cannot be read keeps no other from its turn", async () => {
    const chain = await eventChain({ history: { blocks: 100, transfers: 300, holders: 250 } });
    const holders = Object.keys(await chain.balances()).sort();
    const seen = new Set();
    function read({ address, balance }) {
      seen.add(address);
      if (address === holders[0]) throw new Error("This holder is special.");
      return { balance };
    }
    const worker = await synced(chain, token({ checks: [reconcile(account, read)] }));
    await worker.cycle();
    expect(holders.length).toBeGreaterThan(200);
    expect(seen.size).toBe(holders.length);
    expect(await worker.health()).toMatchObject({ status: 200 });
  });

  test("rows take turns, a whole audit reads them all, and undefined passes over one", { tags: "slow" }, async () => {
    const chain = await eventChain({ history: { blocks: 100, transfers: 500, holders: 450 } });
    const seen = new Set();
    const note = ({ address }) => void seen.add(address);
    const worker = await unaudited(chain, token({ checks: [reconcile(account, note)] }));
    const { length } = Object.keys(await chain.balances());
    await resumeAudits(worker);
    expect(seen.size).toBe(200);
    await worker.cycle();
    await worker.cycle();
    expect(seen.size).toBe(length);
    seen.clear();
    await worker.command({ name: "audit" });
    expect(seen.size).toBe(length);
    expect(await status(worker)).toMatchObject({ ok: true, reconciliation: { checked: 0 } });
  });

  test("on the Free plan, a node with no multicall and no batches is asked for fewer rows", {
    tags: "slow",
  }, async () => {
    const spec = { multicallBlock: 10 ** 9 };
    const chain = await eventChain({ history: { blocks: 100, transfers: 150, holders: 120 }, spec });
    const worker = await synced(chain, token(), { CLOUDFLARE_PLAN: "free", RPC_MAX_BATCH_SIZE: "1" });
    const { ok, reconciliation } = await status(worker);
    expect({ ok, ...reconciliation }).toMatchObject({ ok: true, mismatches: [], unchecked: [] });
    expect(reconciliation.checked).toBeGreaterThan(5);
  });

  test("a late row of a long history is traced, under a key of two columns", { tags: "slow" }, async () => {
    const chain = await eventChain({ history: [{ blocks: 300, transfers: 30_000, holders: 50 }, { blocks: 100 }] });
    const last = table(
      "last",
      (t) => ({ block: t.bigint(), token: t.hex(), seen: t.bigint() }),
      (c) => ({ key: primaryKey({ columns: [c.block, c.token] }) }),
    );
    const wrongAt = BigInt(START + 277);
    const transfer = ({ event: { block, log }, context }) =>
      context.db
        .insert(last)
        .values({ block: block.number, token: log.address, seen: block.number === wrongAt ? 1n : block.number })
        .onConflictDoNothing();
    const checks = [reconcile(last, (row, { block }) => ({ seen: block.number < row.block ? 0n : row.block }))];
    const worker = await unaudited(chain, token({ transfer, tables: { last }, checks }));
    await worker.command({ name: "audit", sample: 2 });
    await worker.command({ name: "audit", sample: 2 });
    expect((await worker.health()).reason).toContain(
      `from block ${wrongAt}, for the row of last with block = ${wrongAt}, token`,
    );
  });

  test("a check of a table that the source does not list is refused", () => {
    const other = table("other", (t) => ({ id: t.text().primaryKey() }));
    expect(() => token({ checks: [reconcile(other, balanceOf)] })).toThrow(/checks\[0\].*other.*tables/);
    expect(() => token({ checks: [balanceOf] })).toThrow(/checks\[0\].*reconcile\(\)/s);
  });
});

describe("the audit of logs", () => {
  const unchecked = () => token({ checks: [] });

  test("finds a lost log in the receipts, and repairs it", async () => {
    const chain = await eventChain({
      history,
      nodes: [{ missingLogs: [{ block: FIRST_PAYMENT }, { block: SECOND_PAYMENT }], blooms: "zero" }],
    });
    const worker = await unaudited(chain, unchecked());
    expect(await balances(worker)).not.toEqual(await chain.balances());
    await worker.command({ name: "audit" });
    expect(await balances(worker)).toEqual(await chain.balances());
    expect(await status(worker)).toMatchObject({ ok: true, audit: { mismatches: [] }, reconciliation: null });
  });

  test("a height without a block has no logs, and is not left unchecked", async () => {
    const spec = { emptyHeights: [START + 5, START + 6] };
    const chain = await eventChain({ history: [pay(ZERO_ADDRESS, RICH, 9), { blocks: 10 }, pay(RICH, POOR, 1)], spec });
    const worker = await unaudited(chain, unchecked());
    await worker.command({ name: "audit" });
    expect(await status(worker)).toMatchObject({ ok: true, audit: { mismatches: [], unchecked: [] } });
  });

  test("a cycle finds a lost stretch at a second endpoint that has no receipts", { tags: "slow" }, async () => {
    const missingLogs = Array.from({ length: 60 }, (_, index) => ({ block: START + 10 + index, fromReceipts: true }));
    const chain = await eventChain({ history, nodes: [{ missingLogs, blooms: "zero" }] });
    const worker = await unaudited(chain, unchecked());
    expect(await balances(worker)).not.toEqual(await chain.balances());
    const second = await chain.addNode({ missingMethods: ["eth_getBlockReceipts", "eth_getTransactionReceipt"] });
    await worker.redeploy(worker.config, { RPC_URLS: `${chain.node.url},${second.url}` });
    await resumeAudits(worker);
    expect(await balances(worker)).toEqual(await chain.balances());
    expect((await worker.health()).status).toBe(200);
  });

  test("a lost announcement brings back its child's logs", async () => {
    const pools = [{ blocks: 5 }, { pools: 1 }, { blocks: 120, swaps: 20 }];
    const chain = await eventChain({
      history: pools,
      nodes: [{ missingLogs: [{ block: START + 5 }], blooms: "zero" }],
    });
    const address = factory({ address: FACTORY, event: pairCreated, parameter: "pair" });
    const worker = await unaudited(
      chain,
      evmEvents({ ...SOURCE, contracts: { Pair: { abi: pairAbi, address, startBlock: START } } }),
    );
    const swaps = async () => (await worker.json("/v1/tables/pair_swap")).items;
    expect(await swaps()).toHaveLength(0);
    await worker.command({ name: "audit" });
    expect(await swaps()).toHaveLength(20);
  });

  test("finds a log that was lost for an added contract, though it is stored for another", async () => {
    const chain = await eventChain({ history: [{ blocks: 5 }, { pools: 1 }, { blocks: 120, swaps: 20 }] });
    const address = factory({ address: FACTORY, event: pairCreated, parameter: "pair" });
    const Pair = { abi: pairAbi, address, startBlock: START };
    const worker = await unaudited(chain, evmEvents({ ...SOURCE, contracts: { Pair } }));

    await chain.node.set({ missingLogs: [{ block: START + 5 }], blooms: "zero" });
    const Factory = { abi: [pairCreated], address: FACTORY, startBlock: START };
    await worker.redeploy(defineConfig({ sources: [evmEvents({ ...SOURCE, contracts: { Pair, Factory } })] }));
    await worker.cycleUntilHealthy();
    const pairs = async () => (await worker.json("/v1/tables/factory_pair_created")).items;
    expect(await pairs()).toHaveLength(0);
    await worker.command({ name: "audit" });
    expect(await pairs()).toHaveLength(1);
  });

  test("a node that has since dropped its history deletes nothing, and fails nothing", { tags: "slow" }, async () => {
    const chain = await eventChain({ history });
    const worker = await unaudited(chain, unchecked());
    await chain.node.set({ logsPrunedBelow: { block: START + 90 } });
    await worker.command({ name: "audit" });
    expect(await balances(worker)).toEqual(await chain.balances());
    const { ok, audit } = await status(worker);
    expect({ ok, mismatches: audit.mismatches }).toEqual({ ok: true, mismatches: [] });
    expect(audit.unchecked).not.toEqual([]);
  });

  test("one endpoint's word removes no log: health fails until another settles it", async () => {
    const chain = await eventChain({ history });
    const worker = await unaudited(chain, unchecked());
    await chain.node.set({ missingLogs: [{ block: FIRST_PAYMENT, fromReceipts: true }], blooms: "zero" });
    await worker.command({ name: "audit" });
    expect(await worker.health()).toMatchObject({
      status: 503,
      reason: expect.stringContaining(`block ${FIRST_PAYMENT}`),
    });
    expect(await balances(worker)).toEqual(await chain.balances());

    await worker.redeploy(worker.config, { RPC_URLS: `${chain.node.url},${(await chain.addNode()).url}` });
    await resumeAudits(worker);
    expect((await worker.health()).status).toBe(200);
  });
});

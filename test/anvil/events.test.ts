// @module-tag slow
import { omit, sortBy } from "es-toolkit";
import { erc20Abi, erc721Abi, toEventSelector } from "viem";
import { expect, inject, test } from "vitest";
import { defineConfig, evmEvents, factory, primaryKey, reconcile, table } from "../../src/index.ts";
import { clock } from "../worker/support/clock.ts";
import { deploy } from "../worker/support/deployment.ts";
import { defineContracts, defineHandlers, defineTables, pairAbi } from "./defi-app.ts";
import { defiChain } from "./defi-chain.ts";

const url = inject("defiAnvil");
const sorted = (rows) => sortBy(rows, [(row) => JSON.stringify(row)]);

function source(addresses) {
  const tables = defineTables(table, primaryKey);
  const call = (client, address, abi, functionName, ...args) =>
    client.readContract({ address, abi, functionName, args });
  return evmEvents({
    id: "defi",
    chainId: 31_337,
    rpcUrlsVar: "RPC_URLS",
    contracts: defineContracts(factory, addresses),
    tables,
    on: defineHandlers(tables),
    checks: [
      reconcile(tables.holding, async ({ token, holder }, { client }) => ({
        balance: await call(client, token, erc20Abi, "balanceOf", holder),
      })),
      reconcile(tables.item, async ({ id }, { client }) => ({
        owner: await call(client, addresses.nft, erc721Abi, "ownerOf", id),
      })),
      reconcile(tables.pool, async ({ address }, { client }) => {
        const [reserve0, reserve1] = await call(client, address, pairAbi, "getReserves");
        return { reserve0, reserve1, supply: await call(client, address, pairAbi, "totalSupply") };
      }),
    ],
  });
}

test("the tables equal the views of real contracts, through trades and reorgs", async () => {
  const chain = await defiChain(url);
  const setClock = async () => clock.set(new Date(((await chain.head()).time + 1) * 1000).toISOString());
  await chain.openPair(0, 1);
  await chain.trade(20);
  await setClock();
  const worker = await deploy(defineConfig({ sources: [source(chain.addresses)] }), { RPC_URLS: url, MAX_LAG: "1h" });

  async function expectTablesToEqualViews(pools) {
    await setClock();
    await worker.cycleUntilHealthy();
    const { block } = await chain.head();
    const rows = {};
    for (const name of ["holding", "item", "pool", "swap"]) {
      const page = await worker.json(`/v1/tables/${name}?limit=1000`);
      expect(page).toMatchObject({ block, next: null });
      rows[name] = page.items.map((row) => omit(row, ["source"]));
    }
    const views = await chain.views();
    expect(views.pool).toHaveLength(pools);
    expect(sorted(rows.holding.filter(({ balance }) => balance !== "0"))).toEqual(sorted(views.holding));
    expect(sorted(rows.item)).toEqual(sorted(views.item));
    expect(sorted(rows.pool.map((row) => omit(row, ["swaps"])))).toEqual(sorted(views.pool));
    const swaps = await chain.rpc("eth_getLogs", { fromBlock: "0x0", topics: [toEventSelector(pairAbi[0])] });
    expect(rows.swap.map(({ hash }) => hash).sort()).toEqual(swaps.map((log) => log.transactionHash).sort());

    await worker.command({ name: "audit" });
    const [{ audit, reconciliation }] = (await worker.json("/v1/status")).sources;
    expect(audit).toMatchObject({ mismatches: [], unchecked: [] });
    const checked = rows.holding.length + rows.item.length + rows.pool.length;
    expect(reconciliation).toMatchObject({ block, checked, mismatches: [], unchecked: [] });
  }
  await expectTablesToEqualViews(1);

  // The branch that is abandoned has a pair of its own.
  const fork = await chain.rpc("evm_snapshot");
  await chain.openPair(0, 2);
  await chain.trade(6);
  await expectTablesToEqualViews(2);
  await chain.rpc("evm_revert", fork);
  await chain.trade(3);
  await chain.openPair(1, 2);
  await chain.trade(6);
  await expectTablesToEqualViews(2);

  // The new branch is the shorter, and no stored log or hash lies at its heights. Only its time gives it away.
  const quietFork = await chain.rpc("evm_snapshot");
  await chain.rpc("anvil_mine", 20, 1);
  await expectTablesToEqualViews(2);
  const abandoned = await chain.head();
  await chain.rpc("evm_revert", quietFork);
  await chain.trade(2);
  await chain.rpc("evm_mine", abandoned.time + 1);
  await expectTablesToEqualViews(2);

  // anvil calls a block final when it is 64 deep, so this reorg takes back final ones.
  const deepFork = await chain.rpc("evm_snapshot");
  await chain.openPair(0, 2);
  await chain.trade(4);
  await chain.rpc("anvil_mine", 70, 1);
  await expectTablesToEqualViews(3);
  await chain.rpc("evm_revert", deepFork);
  await chain.trade(8);
  await chain.rpc("anvil_mine", 75, 1);
  await expectTablesToEqualViews(2);
});

import { expect, it } from "vitest";
import * as exported from "../../../src/protocols/exchange/index.ts";
import { ledgerEvents } from "../../../src/sources/canton/schema.ts";
import { unwrittenColumns } from "../support/columns.ts";
import { deployExchange, expectEngineMirrored, expectLedgerMirrored, sync } from "../support/exchange.ts";

it("mirrors trading, deposits, withdrawals and settlement, and writes every column", async () => {
  const { node, worker } = await deployExchange();
  for (const ticks of [500, 3, 200]) {
    await node.act("run", { ticks });
    expect((await sync(worker)).steps[0].error).toBeNull();
  }
  expect(await worker.cycle()).toMatchObject({ ok: true });
  await expectEngineMirrored(worker, node);
  await expectLedgerMirrored(worker, node);
  expect(await unwrittenColumns(worker, { ...exported, ledgerEvents })).toEqual([]);

  await worker.query("UPDATE engine_triggers SET fired_limit = NULL");
  await worker.query("UPDATE batch_manifests SET wal_check = 'pending'");
  expect((await unwrittenColumns(worker, exported)).sort()).toEqual([
    "batch_manifests.wal_check",
    "engine_triggers.fired_limit",
  ]);
});

import { expect, test } from "vitest";
import { deployExchange, listAll, sync } from "../support/exchange.ts";
import { storedLog } from "../support/logs.ts";

test("manifests are checked against records that have been pruned", async () => {
  const { node, worker } = await deployExchange({ variables: { PRUNE_ABOVE_MB: "0" } });
  for (const walHash of [undefined, "ab".repeat(32)]) {
    await node.act("trade", { records: 30 });
    await node.act("settle", { walHash });
  }
  const { seq } = await node.act("trade", { records: 20 });
  await sync(worker, "engine");
  expect((await storedLog(worker, "engine")).log.pruned).toEqual([[0, seq]]);

  await sync(worker, "canton");
  await sync(worker, "engine");
  expect((await listAll(worker, "batch_manifests")).map(({ walCheck }) => walCheck)).toEqual(["match", "mismatch"]);
  for (const source of ["canton", "engine"]) expect(await worker.health(source)).toMatchObject({ state: "mismatch" });
});

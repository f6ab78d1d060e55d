// `npm test` runs this, with made-up events and no node.
import assert from "node:assert/strict";
import { test } from "node:test";
import { testHandlers } from "tidemark/testing";
import { pool, pools, swap } from "./tidemark.config.ts";

const PAIR = "0x1000000000000000000000000000000000000001";
const TRADER = "0x2000000000000000000000000000000000000002";
const token0 = "0x3000000000000000000000000000000000000003";
const token1 = "0x4000000000000000000000000000000000000004";

test("a pool keeps its reserves and counts its swaps", async () => {
  const handlers = testHandlers(pools);
  await handlers.emit("Factory:PairCreated", { args: { token0, token1, pair: PAIR, count: 1n } });
  await handlers.emit("Pair:Sync", { address: PAIR, args: { reserve0: 110n, reserve1: 91n } });
  await handlers.emit("Pair:Swap", {
    address: PAIR,
    args: { sender: TRADER, to: TRADER, amount0In: 10n, amount1In: 0n, amount0Out: 0n, amount1Out: 9n },
  });

  assert.deepEqual(handlers.rows(pool), [{ address: PAIR, token0, token1, reserve0: 110n, reserve1: 91n, swaps: 1 }]);
  const [only] = handlers.rows(swap);
  assert.deepEqual([only?.amount0, only?.amount1], [10n, -9n]);
});

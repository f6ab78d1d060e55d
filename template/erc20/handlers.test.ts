// `npm test` runs this, with made-up events and no node.
import assert from "node:assert/strict";
import { test } from "node:test";
import { testHandlers } from "tidemark/testing";
import { account, token, transfer, ZERO } from "./tidemark.config.ts";

const ALICE = "0x00000000000000000000000000000000000a11ce";
const BOB = "0x0000000000000000000000000000000000000b0b";

test("mints, transfers and burns move balances", async () => {
  const handlers = testHandlers(token);
  await handlers.emit("Token:Transfer", { args: { from: ZERO, to: ALICE, value: 100n } });
  await handlers.emit("Token:Transfer", { args: { from: ALICE, to: BOB, value: 30n } });
  await handlers.emit("Token:Transfer", { args: { from: BOB, to: ZERO, value: 5n } });

  assert.deepEqual(handlers.rows(account), [
    { address: ALICE, balance: 70n },
    { address: BOB, balance: 25n },
  ]);
  assert.equal(handlers.rows(transfer).length, 3);
});

import { expect, test } from "vitest";
import { hasCode } from "../../src/chains/evm/accounts.ts";
import { plainCall } from "../../src/chains/evm/calls/plain-call.ts";
import { RULES } from "../../src/chains/evm/rpc/faults.ts";
import { readError } from "../../src/net/json-rpc.ts";
import { address } from "../sim/fixtures.ts";
import { clientOf, rig, timed } from "./rig.ts";

test.each([
  ["throttled", 200, 429, "Your app has exceeded its compute units per second capacity"],
  ["throttled", 200, -32007, "15/second request limit reached"],
  ["throttled", 429, -32005, "batch exceeds the requests per second of your plan"],
  ["exhausted", 200, -32005, "daily request count exceeded, request rate limited"],
  ["exhausted", 403, -32000, "You have reached the free tier"],
  ["batch-limit", 500, 31, "Batch of more than 3 requests are not allowed"],
  ["oversized", 200, -32003, "backend response too large"],
  ["no-state", 403, -32000, "Archive requests require a paid plan"],
  ["no-state", 200, -32603, "State at block #5 is pruned"],
  ["too-heavy", 200, -32000, "execution aborted (timeout = 5s)"],
  ["reverted", 200, 3, "execution reverted: daily rate limit for this batch"],
  ["unsupported", 200, -32601, "the method eth_getBalance does not exist"],
  ["no-state", 200, -32002, "No state available for block 0x5f3a"],
  ["no-state", 200, -32000, "old data not available due to pruning"],
  ["no-state", 200, -32000, "header for hash not found"],
  ["no-block", 200, 12, "requested epoch was a null round (3500001)"],
  ["too-heavy", 200, -32000, "call returned result on length 1344 exceeding limit 900"],
  ["too-heavy", 200, -32005, "query returned more than 10000 results"],
  ["too-heavy", 200, -32602, "exceed maximum block range 5000"],
  ["unknown", 200, -32603, "internal error"],
])("%s is what status %d, code %d and %j mean", (kind, status, code, message) => {
  expect(readError({ code, message }, { status }, RULES, "unknown").kind).toBe(kind);
});

const REVERT = { code: 3, message: "execution reverted", data: "0xdeadbeef" };

/** Calls two contracts, of which the first reverts. `spoil` rewrites the items of the first reply. */
async function twoCalls(spoil) {
  let batches = 0;
  const answer = ({ id, params: [call] }) => (call?.to === address(1) ? { id, error: REVERT } : { id, result: "0x01" });
  const rpc = clientOf((body) => {
    const calls = JSON.parse(body);
    if (!Array.isArray(calls)) return { body: JSON.stringify(answer(calls)) };
    const { status, items } = batches++ === 0 ? spoil(calls.map(answer)) : { items: calls.map(answer) };
    return { status, body: JSON.stringify(items) };
  });
  const calls = () => [1, 2].map((number) => plainCall(rpc, { block: 5 }, { target: address(number), data: "0x" }));
  return (await timed(rpc, () => Promise.all(calls()))).result;
}

test.each([
  ["leaves the other call out", ([revert]) => ({ items: [revert] })],
  ["names no call", () => ({ items: { id: null, error: REVERT } })],
  ["is a gateway's page", () => ({ status: 502, items: "upstream reverted the connection" })],
  [
    "comes under both ids, beside the true answer",
    ([revert, value]) => ({ items: [revert, { ...revert, id: value.id }, value] }),
  ],
  ["belongs to an earlier request", (items) => ({ items: items.map(({ id }) => ({ id: id - 2, error: REVERT })) })],
])("a revert is not taken for another call's in a reply that %s", async (_, spoil) => {
  expect(await twoCalls(spoil)).toEqual([
    { kind: "reverted", data: REVERT.data },
    { kind: "returned", data: "0x01" },
  ]);
});

test("a call that hangs until the step is over has failed, and one that never got its turn has not", async () => {
  const { rpc } = rig({}, { brokenBlocks: [{ from: 5, to: 5, style: "hang" }] });
  const work = async () => {
    const hung = await hasCode(rpc, address(1), 5).catch((error) => error);
    return [hung, await hasCode(rpc, address(1), 6).catch((error) => error)];
  };
  expect((await timed(rpc, work, { requests: 100, seconds: 15 })).result).toMatchObject([
    { name: "RpcError", message: "eth_getCode at block 5 failed on 127.0.0.1: no reply within 30 s" },
    { name: "BudgetSpentError" },
  ]);
});

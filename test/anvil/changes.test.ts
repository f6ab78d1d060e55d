// @module-tag slow
import { getContractAddress, zeroHash } from "viem";
import { afterEach, beforeEach, expect, inject, test } from "vitest";
import { clock, seconds } from "../worker/support/clock.ts";
import { deploy } from "../worker/support/deployment.ts";
import { configOf } from "../worker/support/evm.ts";

const url = inject("blankAnvil");
const START = seconds("2026-01-01T01:00:00Z");

/** Returns its balance to any call, and destroys itself if the call has one byte of data. */
const RUNTIME = "366001146010574760005260206000f35b33ff";
const CREATION = `0x72${RUNTIME}6000526013600df3`;
/** anvil comes with this CREATE2 factory, which can deploy to one address twice. */
const FACTORY = "0x4e59b44847b379578588920cA78FbF26c0B4956C";
const address = getContractAddress({ opcode: "CREATE2", from: FACTORY, salt: zeroHash, bytecode: CREATION });

const DEPLOY = { to: FACTORY, data: zeroHash + CREATION.slice(2) };
const DESTROY = { to: address, data: "0x00" };
const pay = (wei) => ({ to: address, value: `0x${wei.toString(16)}` });

async function rpc(method, ...params) {
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
  const reply = await fetch(url, { method: "POST", headers: { "content-type": "application/json" }, body });
  const { result, error } = await reply.json();
  if (error) throw new Error(`${method}: ${error.message}`);
  return result;
}

/** One block a minute, from that minute on, each with its transaction if it has one. */
async function mine(minute, transactions, second = 30) {
  const [from] = await rpc("eth_accounts");
  for (const [index, transaction] of transactions.entries()) {
    if (transaction) await rpc("eth_sendTransaction", { from, gas: "0x100000", ...transaction });
    await rpc("evm_setNextBlockTimestamp", START + (minute + index) * 60 + second);
    await rpc("evm_mine");
  }
}

const idle = (minutes) => Array(minutes).fill(null);

function index(minute) {
  clock.set(new Date((START + minute * 60 + 35) * 1000).toISOString());
  const series = [{ id: "wei", address, call: "f() view returns (uint256)", decimals: 0 }];
  return deploy(configOf(series, { chainId: 31_337, interval: "1m" }), { RPC_URLS: url, FINALITY_SECONDS: "0" });
}

async function readings(worker) {
  await worker.cycle({ steps: ["index"] });
  expect(await worker.health()).toMatchObject({ status: 200, missing: 0, reason: null });
  return (await worker.json("/v1/series/wei")).points.map(({ raw, status }) => raw ?? status);
}

let genesis = null;
beforeEach(async () => {
  genesis = await rpc("evm_snapshot");
});
afterEach(() => rpc("evm_revert", genesis));

test.each([
  ["as long, with the same times", [pay(5), null, null, null], 30, ["0", "1", "6", "6", "6"]],
  ["with other times", [null, pay(7), null, null], 20, ["0", "1", "1", "8", "8"]],
])("points under a reorg are read again from a branch %s", async (_, branch, second, expected) => {
  await mine(0, [DEPLOY, pay(1)]);
  const fork = await rpc("evm_snapshot");
  await mine(2, [pay(1), pay(1), pay(1), null]);
  const worker = await index(5);
  expect(await readings(worker)).toEqual(["0", "1", "2", "3", "4"]);

  await rpc("evm_revert", fork);
  await mine(2, branch, second);
  expect(await readings(worker)).toEqual(expected);
});

test("a reorg to a shorter branch, which moves the deployment, is read again", async () => {
  await mine(0, idle(1));
  const fork = await rpc("evm_snapshot");
  await mine(1, [DEPLOY, pay(1), pay(1), pay(1), null]);
  const worker = await index(5);
  expect(await readings(worker)).toEqual(["0", "1", "2", "3"]);

  await rpc("evm_revert", fork);
  await mine(3, [DEPLOY, pay(9), null]);
  expect(await readings(worker)).toEqual(["0", "9"]);
});

test("a contract that was destroyed and deployed again has both lives, and no code in between", async () => {
  await mine(0, [null, DEPLOY, pay(1), null, DESTROY, ...idle(9), DEPLOY, pay(2), null]);
  expect(await readings(await index(16))).toEqual(["0", "1", "1", ...Array(10).fill("no-code"), "0", "2"]);
});

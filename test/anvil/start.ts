// Builds a short history on anvil, a real EVM node: our contracts, and the real Multicall3 part of the way in.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import solc from "solc";
import { encodeFunctionData, numberToHex } from "viem";
import { multicall3Bytecode } from "../../node_modules/viem/_esm/constants/contracts.js";

const HOUR = 3_600;
const GENESIS = Date.parse("2026-01-01T00:00:00Z") / 1000 + 60;
const HOURS = 12;

function compile() {
  const content = readFileSync(new URL("Fixtures.sol", import.meta.url), "utf8");
  const settings = { evmVersion: "cancun", outputSelection: { "*": { Gauge: ["abi", "evm.bytecode.object"] } } };
  const output = JSON.parse(
    solc.compile(JSON.stringify({ language: "Solidity", sources: { fixtures: { content } }, settings })),
  );
  if (!output.contracts) throw new Error(JSON.stringify(output.errors));
  const { abi, evm } = output.contracts.fixtures.Gauge;
  return { abi, bytecode: `0x${evm.bytecode.object}` };
}

export async function launch(hardfork = "cancun") {
  // The binary itself: its npm wrapper would be one more process between us and ending it.
  const platform = `${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;
  const binary = createRequire(import.meta.url).resolve(
    `@foundry-rs/anvil-${platform}/bin/anvil${process.platform === "win32" ? ".exe" : ""}`,
  );
  const flags = [
    "--port",
    "0",
    "--no-mining",
    "--order",
    "fifo",
    "--timestamp",
    GENESIS,
    "--gas-limit",
    50_000_000,
    "--hardfork",
    hardfork,
  ];
  const child = spawn(binary, flags.map(String), { stdio: ["ignore", "pipe", "inherit"] });
  for await (const line of createInterface(child.stdout)) {
    const [, host] = /Listening on (\S+)/.exec(line) ?? [];
    if (!host) continue;
    setImmediate(() => child.stdout.resume());
    const stop = () => {
      child.kill();
      return once(child, "exit");
    };
    return { url: `http://${host}`, stop };
  }
  throw new Error("anvil did not start.");
}

export async function startAnvil() {
  const { url, stop } = await launch();
  const { abi, bytecode } = compile();

  async function rpc(method, ...params) {
    const init = { method: "POST", headers: { "content-type": "application/json" } };
    const reply = await fetch(url, { ...init, body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }) });
    const { result, error } = await reply.json();
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  }

  const [from] = await rpc("eth_accounts");
  const blocks = [];
  let level = 0;
  async function mine(time, transaction) {
    const hash = await rpc("eth_sendTransaction", { from, gas: numberToHex(5_000_000), ...transaction });
    await rpc("evm_setNextBlockTimestamp", time);
    await rpc("evm_mine");
    const { blockNumber, contractAddress } = await rpc("eth_getTransactionReceipt", hash);
    const { timestamp } = await rpc("eth_getBlockByNumber", blockNumber, false);
    blocks.push({ block: Number(blockNumber), time: Number(timestamp), level });
    return { address: contractAddress, block: Number(blockNumber) };
  }

  const gauge = await mine(GENESIS + 60, { data: bytecode });
  const raise = (time) =>
    mine(time, { to: gauge.address, data: encodeFunctionData({ abi, functionName: "set", args: [++level] }) });
  const contracts = { gauge };
  for (let hour = 1; hour <= HOURS; hour++) {
    const instant = GENESIS - 60 + hour * HOUR;
    if (hour === 4) contracts.multicall = await mine(instant - 1_500, { data: multicall3Bytecode });
    if (hour === 7) contracts.latecomer = await mine(instant - 1_500, { data: bytecode });
    // Several blocks share the instant's own second in some hours, and the seconds either side of it in others.
    const offsets = [[-1, 0, 0, 0, 1], [-600, -1, -1, 1, 1], [-900]][hour % 3];
    for (const offset of offsets) await raise(instant + offset);
  }
  await raise(GENESIS + HOURS * HOUR + 1_500);

  return { chain: { url, contracts, blocks }, stop };
}

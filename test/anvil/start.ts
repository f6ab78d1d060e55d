// Builds a short history on anvil, a real EVM node: our contracts, and the real Multicall3 part of the way in.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { mapValues } from "es-toolkit";
import solc from "solc";
import { encodeFunctionData, numberToHex } from "viem";
import { multicall3Bytecode } from "../../node_modules/viem/_esm/constants/contracts.js";

const HOUR = 3_600;
const GENESIS = Date.parse("2026-01-01T00:00:00Z") / 1000 + 60;
const HOURS = 12;

const require = createRequire(import.meta.url);

/** The contracts of a Solidity file in this folder, by name. */
export function compile(file) {
  const content = readFileSync(new URL(file, import.meta.url), "utf8");
  const settings = { evmVersion: "cancun", outputSelection: { [file]: { "*": ["abi", "evm.bytecode.object"] } } };
  const input = JSON.stringify({ language: "Solidity", sources: { [file]: { content } }, settings });
  const findImport = (path) => ({ contents: readFileSync(require.resolve(path), "utf8") });
  const output = JSON.parse(solc.compile(input, { import: findImport }));
  if (!output.contracts) throw new Error(JSON.stringify(output.errors));
  return mapValues(output.contracts[file], ({ abi, evm }) => ({ abi, bytecode: `0x${evm.bytecode.object}` }));
}

/** `options` are anvil's flags, by name. */
export async function launch(options = {}) {
  // The binary itself: its npm wrapper would be one more process between us and ending it.
  const platform = `${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;
  const binary = require.resolve(
    `@foundry-rs/anvil-${platform}/bin/anvil${process.platform === "win32" ? ".exe" : ""}`,
  );
  const defaults = { port: 0, order: "fifo", timestamp: GENESIS, "gas-limit": 50_000_000, hardfork: "cancun" };
  const flags = [
    "--no-mining",
    ...Object.entries({ ...defaults, ...options }).flatMap(([name, value]) => [`--${name}`, value]),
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
  const { abi, bytecode } = compile("Fixtures.sol").Gauge;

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
    mine(time, {
      to: gauge.address,
      value: "0x64",
      data: encodeFunctionData({ abi, functionName: "set", args: [++level] }),
    });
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

// A token's history of any length. The simulator keeps every log in memory, so here each follows from its number.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { range } from "es-toolkit";
import { toEventSelector } from "viem";
import { nowSeconds } from "../../src/core/time.ts";
import type { SimulatorClient } from "../../src/sim/client.ts";
import { Ledger } from "../../src/sim/evm/logs/ledger.ts";
import { TOKEN } from "../../src/sim/evm/logs/spec.ts";
import { createTimeline } from "../../src/sim/evm/timeline.ts";
import { LATENCY_MS } from "./loop-history.ts";

export const FIRST_BLOCK = 1_000;
export const TRANSFERS_PER_BLOCK = 5;

const HOLDERS = 20_000;
const MAX_LOGS = 10_000;

/** Empty blocks after the transfers, so that all of them are final. */
const QUIET_BLOCKS = 500;

const TRANSFER = toEventSelector("Transfer(address,address,uint256)");

const hex = (value: number | bigint, digits = 0): string => `0x${value.toString(16).padStart(digits, "0")}`;

/** Holders are numbered from 1. */
const transferOf = (number: number) => ({
  from: 1 + ((number * 7_919) % HOLDERS),
  to: 1 + ((number * 104_729 + Math.floor(number / HOLDERS)) % HOLDERS),
  value: BigInt(1 + (number % 9_973)) * 10n ** 16n,
});

/** By address, as decimal strings. */
export function balancesAfter(transfers: number): Record<string, string> {
  const balances = new Map<number, bigint>();
  for (let number = 0; number < transfers; number++) {
    const { from, to, value } = transferOf(number);
    balances.set(from, (balances.get(from) ?? 0n) - value);
    balances.set(to, (balances.get(to) ?? 0n) + value);
  }
  return Object.fromEntries([...balances].map(([holder, balance]) => [hex(holder, 40), String(balance)]));
}

interface Call {
  id: number;
  method: string;
  params: [{ fromBlock: string; toBlock: string }];
}

/** A node that answers `eth_getLogs` itself, and passes every other call on to a simulated chain of empty blocks. */
export async function startLongHistory(networks: SimulatorClient, transfers: number) {
  const lastBlock = FIRST_BLOCK + transfers / TRANSFERS_PER_BLOCK - 1;
  const genesis = { block: lastBlock + QUIET_BLOCKS, time: nowSeconds() };
  const activity = { firstBlock: FIRST_BLOCK, history: [{ blocks: genesis.block - FIRST_BLOCK + 1 }], live: {} };
  const spec = { chainId: 1, series: [], timeline: { genesis, eras: [{ firstBlock: 0, blockMs: 12_000 }] }, activity };
  const [chain, ledger, timeline] = [await networks.evmNode(spec), new Ledger(spec, activity), createTimeline(spec)];

  function logsOf(block: number) {
    const common = {
      blockNumber: hex(block),
      blockHash: ledger.hashOf(block),
      blockTimestamp: hex(timeline.timeOf(block)),
    };
    return range(TRANSFERS_PER_BLOCK).map((place) => {
      const number = (block - FIRST_BLOCK) * TRANSFERS_PER_BLOCK + place;
      const { from, to, value } = transferOf(number);
      const position = { logIndex: hex(place), transactionIndex: hex(place), transactionHash: hex(number + 1, 64) };
      return {
        address: TOKEN,
        topics: [TRANSFER, hex(from, 64), hex(to, 64)],
        data: hex(value, 64),
        ...common,
        ...position,
      };
    });
  }

  async function answer(call: Call): Promise<unknown> {
    if (call.method !== "eth_getLogs")
      return (await fetch(chain.url, { method: "POST", body: JSON.stringify(call) })).json();
    const [{ fromBlock, toBlock }] = call.params;
    const [from, until] = [Math.max(FIRST_BLOCK, Number(fromBlock)), Math.min(lastBlock, Number(toBlock)) + 1];
    const reply = { jsonrpc: "2.0", id: call.id };
    if ((until - from) * TRANSFERS_PER_BLOCK > MAX_LOGS) {
      return { ...reply, error: { code: -32005, message: `query returned more than ${MAX_LOGS} results` } };
    }
    return { ...reply, result: until > from ? range(from, until).flatMap(logsOf) : [] };
  }

  const server = createServer(async (request, response) => {
    const calls = (await json(request)) as Call | Call[];
    await sleep(LATENCY_MS);
    const body = await (Array.isArray(calls) ? Promise.all(calls.map(answer)) : answer(calls));
    response.setHeader("Content-Type", "application/json").end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, lastBlock, [Symbol.dispose]: () => void server.close() };
}

// The rows that the handlers of the token and of the factory must have made, worked out from the simulated chain.
import { strictEqual } from "node:assert";
import { toEventSelector } from "viem";
import type { RawLog } from "../../src/chains/evm/events/model.ts";
import type { EvmNode } from "../../src/sim/client.ts";
import { type Books, TOKEN, ZERO_ADDRESS } from "../../src/sim/evm/logs/spec.ts";

type Row = Record<string, unknown>;

/** By their names. */
export type Tables = Record<string, Row[]>;

/** The columns in which indexers differ. */
export type Stamp = (log: RawLog) => { id: string; timestamp: number };

export const padded = (value: number, digits: number): string => String(value).padStart(digits, "0");

export const tidemarkStamp: Stamp = ({ block, transactionIndex, logIndex, timestamp }) => ({
  id: `${padded(block, 10)}-${padded(transactionIndex, 5)}-${padded(logIndex, 6)}`,
  timestamp,
});

const SWAP = toEventSelector("Swap(address,uint256,uint256,uint256,uint256,address)");

export const addressIn = (topic = ""): string => `0x${topic.slice(26)}`;

const wordIn = (data: string, place: number): bigint => BigInt(`0x${data.slice(2 + 64 * place, 66 + 64 * place)}`);

export interface Chain {
  books: Books;
  logs: RawLog[];
}

export async function readChain(node: EvmNode): Promise<Chain> {
  return { books: await node.act("books"), logs: await node.act("logs", {}) };
}

export function tokenRows({ books, logs }: Chain, stamp = tidemarkStamp) {
  const { balances, totalSupply, transfers } = books.tokens[TOKEN] as Books["tokens"][string];
  strictEqual(logs.length, transfers);
  return {
    account: Object.entries({ ...balances, [ZERO_ADDRESS]: `-${totalSupply}` }).map(([address, balance]) => ({
      address,
      balance: BigInt(balance),
    })),
    transfer: logs.map((log) => ({
      ...stamp(log),
      from: addressIn(log.topics[1]),
      to: addressIn(log.topics[2]),
      value: BigInt(log.data),
    })),
  };
}

export function swapRows({ books, logs }: Chain, stamp = tidemarkStamp) {
  return {
    pool: books.pools.map(({ address, swaps, volume0 }) => ({ address, swaps, volume0 })),
    swap: logs
      .filter(({ topics }) => topics[0] === SWAP)
      .map((log) => ({ ...stamp(log), pool: log.address, amount0: wordIn(log.data, 0) + wordIn(log.data, 2) })),
  };
}

/** Throws unless each table has just the expected rows, in any order. It names the first row that differs. */
export async function checkTables(expected: Tables, read: (table: string) => Promise<Row[]>): Promise<void> {
  for (const [table, rows] of Object.entries(expected)) {
    const columns = Object.keys(rows[0] as Row);
    const lines = (some: Row[]) => some.map((row) => columns.map((column) => row[column]).join(" ")).sort();
    const stored = lines(await read(table));
    for (const [index, line] of lines(rows).entries()) strictEqual(`${table}: ${stored[index]}`, `${table}: ${line}`);
    strictEqual(stored.length, rows.length, `${table} has too many rows`);
  }
}

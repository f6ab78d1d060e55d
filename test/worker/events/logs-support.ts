// What the tests of fetching share: a source whose tables show every log that reached it, and the chain's own list.
import { pick } from "es-toolkit";
import { expect } from "vitest";
import { evmEvents, table } from "../../../src/index.ts";
import { openDatabase } from "../../../src/store/database.ts";
import { storedTable } from "../../../src/store/user-tables/table.ts";
import { testStore } from "../support/database.ts";
import { erc20Abi, SOURCE, START, TOKEN } from "./support.ts";

export const seen = table("seen", (t) => ({
  number: t.integer().primaryKey(),
  contract: t.text().notNull(),
  block: t.integer().notNull(),
  hash: t.hex().notNull(),
  time: t.integer().notNull(),
  address: t.hex().notNull(),
  args: t.text().notNull(),
}));

const counter = table("counter", (t) => ({ id: t.integer().primaryKey(), next: t.integer().notNull() }));

export const Token = { abi: erc20Abi, address: TOKEN, startBlock: START };

/** Each of the events is numbered as it comes, so the table shows order and repeats as well. */
export function recorder(contracts = { Token }, events = ["Token:Transfer"], options = {}) {
  const record =
    (contract) =>
    async ({ event, context: { db } }) => {
      const { next } = await db
        .insert(counter)
        .values({ id: 1, next: 1 })
        .onConflictDoUpdate((row) => ({ next: row.next + 1 }));
      const { number, hash, timestamp } = event.block;
      const args = Object.values(event.args).join();
      const row = { contract, block: Number(number), hash, time: Number(timestamp), address: event.log.address, args };
      await db.insert(seen).values({ number: next, ...row });
    };
  const on = Object.fromEntries(events.map((name) => [name, record(name)]));
  return evmEvents({ ...SOURCE, contracts, tables: { seen, counter }, on, ...options });
}

export const sync = (worker) => worker.cycle({ steps: ["index"] });

export const NO_AUDIT = { AUDIT_POINTS: "0" };

/** The source's own rows of a table. */
const stored = (declared) => storedTable(declared, SOURCE.id);

export const rowsOf = (declared) => openDatabase(testStore()).select().from(stored(declared));

export const seenRows = () => rowsOf(seen).orderBy(stored(seen).number);

export const TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef";

export const isTransfer = ({ address, topics }) => address === TOKEN && topics[0] === TRANSFER;

/** The table has exactly these logs of the chain, in its order. Gives how many they are. */
export async function expectSeen(chain, wanted = isTransfer, range = {}) {
  const logs = (await chain.logs(range)).filter(wanted);
  const rows = await seenRows();
  expect(rows.map((row) => pick(row, ["block", "hash", "time", "address"]))).toEqual(
    logs.map(({ block, blockHash, timestamp, address }) => ({ block, hash: blockHash, time: timestamp, address })),
  );
  const amounts = (list) => list.filter((_, index) => isTransfer(logs[index]));
  expect(amounts(rows).map(({ args }) => args.split(",")[2])).toEqual(
    amounts(logs).map(({ data }) => String(BigInt(data))),
  );
  return logs.length;
}

export async function expectLive(worker, chain) {
  const head = await chain.head();
  const health = await worker.health();
  expect(health, health.reason).toMatchObject({ status: 200, state: "live", cursor: head, head, missing: 0 });
}

// Anyone can emit a log of a megabyte, and a row of D1 holds two.
import { range } from "es-toolkit";
import { parseAbi } from "viem";
import { expect, test } from "vitest";
import { evmEvents, table } from "../../../src/index.ts";
import { onPostgres } from "../support/database.ts";
import { NO_AUDIT, rowsOf, sync, Token } from "./logs-support.ts";
import { eventChain, logOf, SOURCE, START, TOKEN } from "./support.ts";

const note = table("note", (t) => ({ id: t.integer().primaryKey(), text: t.text().notNull() }));

async function writing(rowsFor) {
  const chain = await eventChain({ history: { blocks: 5, transfers: 1 } });
  const transfer = async ({ event, context }) => {
    for (const row of rowsFor(Number(event.block.number)))
      await context.db.insert(note).values(row).onConflictDoUpdate(row);
  };
  const source = evmEvents({ ...SOURCE, contracts: { Token }, tables: { note }, on: { "Token:Transfer": transfer } });
  const worker = await chain.deploy(source, NO_AUDIT);
  await sync(worker);
  return { chain, worker };
}

test.each([
  [200, "x".repeat(15_000)],
  // Escaped, each is larger than a row. One of the two is cut within a character.
  ...["", "a"].map((shift) => [1, shift + "\u{1f600}".repeat(260_000) + "\u0001".repeat(400_000)]),
])("a change to %i large rows can be undone", async (count, text) => {
  const { chain, worker } = await writing((block) => range(count).map((id) => ({ id, text: `${block}${text}` })));
  const blocks = async () =>
    (await rowsOf(note)).map((row) => row.text.endsWith(text) && Number.parseInt(row.text, 10));
  const head = await chain.mine({ transfers: 1 });
  await sync(worker);
  expect(await blocks()).toEqual(Array(count).fill(head));
  await chain.reorg(1);
  await sync(worker);
  expect(await blocks()).toEqual(Array(count).fill(START));
});

test.skipIf(onPostgres)("a handler's row that D1 cannot hold fails health, with its table and size", async () => {
  const { worker } = await writing(() => [{ id: 1, text: "€".repeat(1_000_000) }]);
  const reason = expect.stringMatching(/A row of \w+note has 3000000 bytes, and D1 holds 1990000/);
  expect(await worker.health()).toMatchObject({ status: 503, reason });
});

test("without handlers, a log that no row can hold is counted and passed over", async () => {
  const abi = parseAbi(["event Posted(string content)"]);
  const chain = await eventChain({ history: { blocks: 5 } });
  const long = "x".repeat(400_000);
  await chain.emit(...["\0".repeat(400_000), long].map((content) => logOf(TOKEN, abi[0], [content])));
  const worker = await chain.deploy(evmEvents({ ...SOURCE, contracts: { Board: { ...Token, abi } } }), NO_AUDIT);
  await sync(worker);
  expect((await worker.json("/v1/tables/board_posted")).items.map(({ content }) => content === long)).toEqual([true]);
  expect((await worker.json("/v1/status")).sources).toMatchObject([
    { ok: true, undecoded: [{ count: 1, latest: expect.stringContaining("too large for a row") }] },
  ]);
});

// Text from a chain, a config or a request, on its way through SQL, CSV and Parquet.
import { csvParse } from "d3-dsv";
import { parseAbi } from "viem";
import { expect, test } from "vitest";
import { evmEvents, index, table } from "../../../src/index.ts";
import { archive, archived } from "../archive/support.ts";
import { NO_AUDIT, Token } from "./logs-support.ts";
import { eventChain, logOf, SOURCE, TOKEN } from "./support.ts";
import { allItems } from "./tables-support.ts";

const FORMULAS = ["=1+1", "@SUM(A1)", "\t+1", "-- ?1 $1 :a"];

const TEXTS = [
  ...FORMULAS,
  `'); DROP TABLE "order"; --`,
  "\\'; SELECT 1; /*",
  "ends in \\",
  '{"a",NULL}',
  "NULL",
  "$& $' $$ %_",
  "two\r\nlines",
  "<b>&amp;</b>",
  "nul \0 \ufdd00000 \ufdd10000 \\u0000",
  "007",
  "",
];

const FALLBACK = `it's "\\" ?; -- $1`;

const order = table(
  "order",
  (t) => ({ select: t.text().primaryKey(), group: t.text(), from: t.json(), where: t.text().default(FALLBACK) }),
  (c) => [index().on(c.group)],
);

const rowOf = (text) => ({ select: text, group: text, from: { [text]: [text] }, where: FALLBACK });

test("names that are words of SQL, and text that looks like SQL or a formula, stay what they are", async () => {
  const abi = parseAbi(["event Posted(string text)"]);
  const posted = async ({ event: { args }, context: { db } }) => {
    const { where, ...row } = rowOf(args.text);
    await db.insert(order).values(row).onConflictDoNothing();
  };
  const chain = await eventChain({ history: { blocks: 5 } });
  const emitAll = () => chain.emit(...TEXTS.map((text) => logOf(TOKEN, abi[0], [text])));
  await emitAll();
  await chain.mine({ blocks: 100 });
  const contracts = { Board: { ...Token, abi } };
  const source = evmEvents({ ...SOURCE, contracts, tables: { order }, on: { "Board:Posted": posted } });
  const worker = await chain.deploy(source, NO_AUDIT);
  await archive(worker);
  // A new object looks each key up in the store.
  await worker.kill();
  await emitAll();
  await archive(worker);

  const items = (query) => allItems(worker, "/v1/tables/order", query);
  const sorted = TEXTS.toSorted();
  expect(await items({ order: "group", limit: 1 })).toEqual(sorted.map(rowOf));
  for (const text of TEXTS) expect(await items({ select: text, "group.gte": text })).toEqual([rowOf(text)]);
  const listed = sorted.filter((text) => !text.includes(","));
  // A long list is sent in another way than a short one.
  for (const list of [listed, [...listed, ..."abcdefghij"]]) {
    expect(await items({ "select.in": list.join() })).toEqual(listed.map(rowOf));
  }

  const csv = csvParse(await (await worker.fetch("/v1/tables/order?format=csv")).text());
  expect(csv.map(({ select }) => select)).toEqual(sorted.map((text) => (FORMULAS.includes(text) ? `'${text}` : text)));
  expect((await archived(worker, "order")).map(({ select }) => select)).toEqual(TEXTS);
  expect((await worker.fetch(`/v1/tables/${encodeURIComponent('order" --')}`)).status).toBe(404);
});

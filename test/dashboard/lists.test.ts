import { range } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { placeBefore, readPage, TOP } from "../../src/dashboard/data/pages.ts";
import { conditionsIn } from "../../src/dashboard/pages/tables/query.ts";
import { readAll } from "../../src/dashboard/pages/tables/read-all.ts";

/** The numbers from `newest` down to 1, of which an answer has at most `perAnswer`. */
const countdown = (newest, perAnswer) => async (cursor, limit) => {
  const start = cursor === null ? newest : Number(cursor);
  const end = Math.max(0, start - Math.min(limit, perAnswer));
  return { items: range(start, end, -1), next: end > 0 ? String(end) : null };
};

test.each([1_000, 30, 9])("Previous skips no row that has arrived, with at most %i in an answer", async (perAnswer) => {
  const read = countdown(160, perAnswer);
  const place = await placeBefore(read, TOP, (row) => row <= 75 && row > 50);
  expect((await readPage(read, place)).items).toEqual(range(100, 75, -1));
});

test("a table shows only the filters that it sends", () => {
  const conditions = conditionsIn(new URLSearchParams("owner=&block.gte=1&block.gte=2&order=-block"));
  expect(conditions).toEqual([{ parameter: "block.gte", column: "block", operator: "gte", value: "2" }]);
});

describe("the rows of a CSV", () => {
  const identify = (row) => row;
  const freshness = { through: null };
  const tableOf = (rows) => async (cursor, limit) => ({
    ...(await countdown(rows, limit)(cursor, limit)),
    block: 7,
    freshness,
  });

  test.each([
    [100_000, false, "Saved 100,000 rows. As of block 7."],
    [100_001, true, expect.stringContaining("Saved only the first 100,000 rows.")],
  ])("of a table of %i stop at 100,000, and say so if there were more", async (size, isCut, report) => {
    const { rows, ...rest } = await readAll({ read: tableOf(size), identify });
    expect([rows.length, rest]).toEqual([100_000, { isCut, report }]);
  });

  /** Two pages. A block between them moves `a` from the first to the second, and `d` the other way. */
  function reordered(blocks) {
    let [block, moved] = [1, false];
    return async (cursor) => {
      if (cursor && block <= blocks) [block, moved] = [block + 1, !moved];
      const order = moved ? ["d", "b", "c", "a"] : ["a", "b", "c", "d"];
      return { items: cursor ? order.slice(2) : order.slice(0, 2), next: cursor ? null : "more", block, freshness };
    };
  }

  test("are read again if a block has moved some between the pages", async () => {
    const { rows, report } = await readAll({ read: reordered(1), identify });
    expect([rows, report]).toEqual([["d", "b", "c", "a"], "Saved 4 rows. As of block 2."]);
  });

  test("are never repeated, and are said to be incomplete if blocks keep coming", async () => {
    const { rows, report } = await readAll({ read: reordered(99), identify });
    expect([rows, report]).toEqual([["b", "c", "a"], expect.stringContaining("may be missing")]);
  });
});

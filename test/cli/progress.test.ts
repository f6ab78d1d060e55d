import { expect, test } from "vitest";
import { ProgressDisplay } from "../../src/cli/progress.ts";

const syncing = (missing) => [{ id: "main", state: "syncing", missing }];

function shown(isTTY, updates) {
  let text = "";
  const display = new ProgressDisplay({ isTTY, columns: 80, write: (more) => (text += more) });
  for (const [second, sources] of updates) display.update(sources, second * 1000);
  return text;
}

const BACKFILL = [
  [0, syncing(1_000)],
  [1, syncing(999)],
  [5, syncing(500)],
];

test("a terminal gets a bar that is redrawn in place", () => {
  const frames = shown(true, BACKFILL).split("\u001b[1A\u001b[0J");
  expect(frames).toHaveLength(3);
  expect(frames[2]).toBe("main  ██████████░░░░░░░░░░ 500 of 1,000 done, 100/s, 5s left\n");
});

test("anything else gets a plain line now and then", () => {
  expect(shown(false, BACKFILL)).toBe("main  0 of 1,000 done\nmain  500 of 1,000 done, 100/s, 5s left\n");
});

test("a stream gets its first figures and its time left at once", () => {
  const stream = (state, missing, reason) => [{ id: "main", state, missing, reason, head: 9_000 }];
  const updates = [
    [0, stream("stopped", null, "Nothing has run yet")],
    [1, stream("syncing", 8_000)],
    [2, stream("syncing", 6_000)],
    [3, stream("syncing", 4_000)],
  ];
  expect(shown(false, updates)).toBe(
    "main  starting\nmain  0 of 8,000 done\nmain  2,000 of 8,000 done, 2,000/s, 3s left\n",
  );
});

test("a node's words cannot steer the terminal", () => {
  const failing = [{ id: "main", state: "failing", reason: "\u001b[2Jgone" }];
  expect(shown(false, [[0, failing]])).toBe("main  failing: \uFFFD[2Jgone\n");
});

// @module-tag slow
// The commands on stream sources, against one Worker that mirrors a simulated exchange.
import { PassThrough } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { variablesFor } from "../../src/sim/exchange/demo.ts";
import { networks } from "./support/chain.ts";
import { command } from "./support/in-process.ts";
import { scratch, start, URL_PRINTED } from "./support/process.ts";

const CONFIG = ["--config", "examples/exchange.config.ts"];
const exchange = await networks.mount("exchange", {});
const state = scratch();

const run = (line) => command([...line.split(" "), "--state", state]);
const json = async (line) => JSON.parse((await run(`${line} --json`)).stdout);

test("run reads each stream to its head, past a ledger whose history is pruned", async () => {
  const { seq, offset } = await exchange.act("run", { ticks: 30 });
  await exchange.act("prune", { upTo: offset - 1 });
  const args = ["schedule", ...CONFIG, "--state", state, ..."--port 0 --every 36500d --no-run-now".split(" ")];
  await start(args, { env: await variablesFor(exchange) }).printed(URL_PRINTED);

  const { code, stdout, stderr } = await run("run");
  expect(code).toBe(1);
  expect(stdout).toContain(`engine: at ${seq} of ${seq}`);
  expect(stderr).toMatch(/^FAIL \[canton\] .*prune/im);
});

test("bootstrap needs one source and a reason, and reports what is gone", async () => {
  expect(await run("bootstrap --reason pruned")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--source"),
  });
  const { code, stdout } = await run("bootstrap --source canton --reason pruned");
  expect(code).toBe(0);
  expect(stdout).toMatch(/^canton: bootstrapped, now at \d+; never read: 1 to \d+/);
  expect((await run("status")).stdout).toMatch(/lost +1 to \d+[\s\S]*canton +bootstrap +pruned/);
});

test("rebuild ends where the stream was", async () => {
  const { seq } = await exchange.act("heads");
  expect(await json("rebuild --source engine")).toMatchObject({ ok: true, sources: [{ id: "engine", cursor: seq }] });
});

test("ranges are positions, with both ends included", async () => {
  expect((await run("run --force --source engine --from 5 --to 9")).code).toBe(0);
  expect(await json("audit --source engine --from 5 --to 9")).toMatchObject({ ok: true });
  expect((await json("status")).commands.slice(0, 2).map(({ command }) => command)).toEqual([
    { name: "audit", range: [5, 10] },
    { name: "reread", range: [5, 10] },
  ]);
});

test.each([
  ["audit --from 5", /Name one source with --source: canton, engine/],
  ["audit --source engine --from 2026-06-01", /--from .* expected a ledger, offset or sequence number/],
  ["run --source engine --from 5", /need --force/],
  ["gaps accept --source canton --from 1 --to 2 --reason old", /Nothing has been found wrong/],
])("%s is refused", async (line, message) => {
  expect(await run(line)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
});

test("drop says what it would delete, and does so only when told to", async () => {
  const cursors = async () => (await json("status")).sources.map(({ cursor }) => cursor);
  const before = await cursors();
  expect((await run("drop")).stdout).toBe("The config names every stored source.\n");
  expect((await run("drop engin --yes")).stderr).toContain("Nothing is stored under engin. Did you mean engine?");
  expect(await run("drop engine")).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/\d+ rows of engine_events[\s\S]*will start over[\s\S]*no terminal.*--yes/),
  });

  async function answering(answer, line) {
    const stdin = Object.assign(new PassThrough(), { isTTY: true });
    const spy = vi.spyOn(process, "stdin", "get").mockReturnValue(stdin);
    onTestFinished(() => spy.mockRestore());
    stdin.write(`${answer}\n`);
    return run(line);
  }
  expect(await answering("y", "drop engine")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Nothing was deleted."),
  });
  expect(await cursors()).toEqual(before);

  // With its upstream still there, the source starts over.
  expect(await answering("engine", "drop engine")).toMatchObject({ code: 0, stdout: "engine: dropped\n" });
  expect((await json("status")).commands.filter(({ source }) => source === "engine")).toEqual([]);
  expect((await run("run --source engine")).code).toBe(0);
  expect(await cursors()).toEqual(before);
  expect(await json("drop canton --yes")).toMatchObject({ ok: true, dropped: "canton" });
});

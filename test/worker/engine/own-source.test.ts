import { expect, test, vi } from "vitest";
import architecture from "../../../docs/architecture.md?raw";
import { defineConfig } from "../../../src/index.ts";
import { deploy } from "../support/deployment.ts";
import { log } from "./own-source.ts";
import code from "./own-source.ts?raw";

test("the source in the architecture page is this one", () => {
  expect(architecture).toContain(code.replace("../../../src/kit.ts", "tidemark/kit"));
});

test("it gets health, coverage, resuming and halting from the engine", async () => {
  const upstream = [1, 2, 3].map((seq) => ({ seq, text: `entry ${seq}` }));
  const fetching = vi.spyOn(globalThis, "fetch").mockImplementation(async (url) => {
    const after = Number(new URL(url).searchParams.get("after"));
    return Response.json({ head: upstream.at(-1).seq, entries: upstream.filter(({ seq }) => seq > after).slice(0, 2) });
  });
  const worker = await deploy(defineConfig({ sources: [log] }), { LOG_URL: "http://127.0.0.1/log" });
  await worker.query("CREATE TABLE log_entries (seq INTEGER PRIMARY KEY, text TEXT NOT NULL)");

  expect((await worker.cycle()).ok).toBe(true);
  expect(await worker.health()).toMatchObject({ status: 200, cursor: 3, head: 3, missing: 0 });
  expect(await worker.query("SELECT * FROM log_entries")).toEqual(upstream);

  upstream.push({ seq: 5, text: "after a gap" });
  await worker.cycle();
  expect(await worker.health()).toMatchObject({
    status: 503,
    state: "halted",
    reason: "The log has a gap.",
    cursor: 3,
  });
  await worker.kill();
  fetching.mockRestore();
});

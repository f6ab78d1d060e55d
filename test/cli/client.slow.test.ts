// @module-tag slow
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { subscribe } from "../../src/client/index.ts";
import { SUPPLY, writeConfig } from "./support/chain.ts";
import { get, realProject } from "./support/instance.ts";
import { start } from "./support/process.ts";

test("the client gives every point once, across a restart and several windows, and throws a refusal", async () => {
  const { cwd, node, json } = await realProject({ down: "http-401" });
  // Long ids make the back-fill several times the window that a client gets without an `ack`.
  const series = range(150).map((index) => ({ ...SUPPLY, id: `${index}`.padStart(100, "s") }));
  writeConfig(cwd, series);
  appendFileSync(join(cwd, ".env"), "READ_TOKEN=reader\n");
  const first = start(["dev", "--port", "0"], { cwd });
  const [, url] = await first.printed(/Dashboard +(\S+)\//);

  const times = [];
  const types = [];
  let second;
  let stored;
  for await (const update of subscribe(url, { source: "main", topics: ["points"], token: "reader" })) {
    types.push(update.type);
    if (types.length === 1) {
      await node.set({ down: null });
      await json("run");
      stored = (await get(`${url}/v1/series/${series[0].id}`)).points.map(({ ts }) => ts);
      await first.killGroup("SIGTERM");
      second = start(["dev", "--port", new URL(url).port], { cwd });
    }
    if (update.type === "events") times.push(...update.events.map(({ data }) => data.ts));
    if (update.caughtUp && types.includes("disconnected")) break;
  }
  expect(stored.length).toBeGreaterThan(200);
  expect(times.toSorted()).toEqual(stored);
  expect(types.filter((type) => type === "subscribed")).toHaveLength(2);

  await expect(subscribe(url, { source: "mian" }).next()).rejects.toMatchObject({ code: "not_found" });
  await expect(subscribe(url, { source: "main", token: "no" }).next()).rejects.toMatchObject({ code: "unauthorized" });

  const stop = new AbortController();
  const seen = [];
  for await (const { type } of subscribe(`${url}/v1/stream`, { source: "main", signal: stop.signal })) {
    seen.push(type);
    if (type === "freshness") setTimeout(() => stop.abort());
  }
  expect(seen).toEqual(["subscribed", "freshness"]);
  await second.killGroup();
});

// @module-tag slow
// The presets' sources, in processes that are killed while they write.
import { expect, test } from "vitest";
import { get, isHealthy } from "./support/instance.ts";
import { PRESETS } from "./support/presets.ts";
import { scratch, start, tidemark, URL_PRINTED, until } from "./support/process.ts";

const cursorsAt = async (url) => (await get(`${url}/health`))?.sources.map(({ cursor }) => cursor ?? 0) ?? [];

test.each(Object.keys(PRESETS))("%s loses and repeats nothing when every process is killed", async (name) => {
  const { config, env, produce } = await PRESETS[name]();
  const flags = ["--config", config, "--state", scratch()];
  async function serve() {
    const server = start(["schedule", "--port", "0", ...flags], { env });
    const [url] = await server.printed(URL_PRINTED);
    return { server, url };
  }
  /** Upstream goes on growing, so more is under way once every source has passed these. */
  const untilPast = (url, before) =>
    until(async () => {
      await produce();
      const cursors = await cursorsAt(url);
      return cursors.length > 0 && cursors.every((cursor, at) => cursor > (before[at] ?? 0)) && cursors;
    });

  const first = await serve();
  const committed = await untilPast(first.url, []);
  await first.server.killGroup("SIGKILL");

  const { server, url } = await serve();
  await untilPast(url, committed);
  await until(() => isHealthy(url));
  // It compares every stored event with upstream, and the tables with the events or with upstream's state.
  const { code, stdout, stderr } = await tidemark(["audit", "--json", ...flags], { env });
  expect(code, stdout + stderr).toBe(0);
  const { sources } = JSON.parse(stdout);
  expect(sources).toMatchObject(committed.map(() => ({ mismatches: [], unchecked: [] })));
  for (const { checked } of sources) expect(checked).toBeGreaterThan(0);
  await server.killGroup();
});

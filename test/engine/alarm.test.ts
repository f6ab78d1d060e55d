import { buildSync } from "esbuild";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { expect, onTestFinished, test } from "vitest";

// In a Worker of its own, because the test pool's objects are too slow for a turn to end within its millisecond.
const contents = `
  import { DurableObject } from "cloudflare:workers";
  import { setAlarm } from "./src/runtime/alarm.ts";
  export class Quick extends DurableObject {
    turns = 0;
    async count() {
      if (this.turns === 0) await setAlarm(this.ctx.storage);
      return this.turns;
    }
    async alarm() {
      if (++this.turns < 1000) await setAlarm(this.ctx.storage);
    }
  }
  export default { fetch: async (_, env) => Response.json(await env.QUICK.getByName("one").count()) };`;

test("an object that sets its next alarm at once never loses it", { tags: "slow" }, async () => {
  const bundle = { stdin: { contents, resolveDir: "." }, bundle: true, format: "esm", external: ["cloudflare:*"] };
  const miniflare = new Miniflare(
    convertV4MiniflareOptions({
      cf: false,
      modules: true,
      compatibilityDate: "2026-08-15",
      durableObjects: { QUICK: { className: "Quick", useSQLite: true } },
      script: buildSync({ ...bundle, write: false }).outputFiles[0].text,
    }),
  );
  onTestFinished(() => miniflare.dispose());
  const turns = async () => (await miniflare.dispatchFetch("http://worker")).json();
  await expect.poll(turns, { timeout: 60_000, interval: 250 }).toBe(1_000);
});

// @module-tag slow
// A series from events and an alert on it, in a Worker as the command line builds it.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { TOKEN } from "../../src/sim/evm/logs/spec.ts";
import { networks } from "./support/chain.ts";
import { project, start, tidemark, URL_PRINTED, until } from "./support/process.ts";

const configText = (weight) => `import { defineConfig, erc20Abi, evmEvents } from "tidemark";
const WEIGHT = ${weight}n;
export default defineConfig({
  sources: [evmEvents({
    id: "token", chainId: 1, rpcUrlsVar: "RPC_URLS", interval: "1m", maxLag: "1h", on: {},
    contracts: { Token: { abi: erc20Abi, address: "${TOKEN}", startBlock: 1000 } },
    series: [{ id: "weight", event: "Token:Transfer", value: () => WEIGHT, decimals: 0 }],
  })],
  alerts: [{ id: "heavy", series: "weight", above: 0, webhookVar: "SLACK_HOOK" }],
});
`;

test("it needs its webhook to start, fires, and clears once an edited constant has been replayed", async () => {
  const timeline = {
    genesis: { block: 1_199, time: Math.floor(Date.now() / 1000) },
    eras: [{ firstBlock: 0, blockMs: 2_000 }],
  };
  const activity = { firstBlock: 1_000, history: [{ blocks: 200, transfers: 400 }] };
  const node = await networks.evmNode({ chainId: 1, series: [], timeline, activity });
  const hook = await networks.mount("webhook");
  const events = async () => (await hook.act("requests")).map(({ body }) => JSON.parse(body).event);
  const cwd = await project();
  const configure = (weight) => writeFileSync(join(cwd, "tidemark.config.ts"), configText(weight));
  configure(1);

  const refused = await tidemark("schedule --port 0", { cwd, env: { RPC_URLS: node.url } });
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("SLACK_HOOK is not set") });

  const options = { cwd, env: { RPC_URLS: node.url, SLACK_HOOK: hook.url } };
  const running = start(["schedule", "--port", "0"], options);
  await running.printed(URL_PRINTED);
  await until(async () => (await events()).length > 0);
  expect((await tidemark("status", options)).stdout).toMatch(/Alerts\n +heavy +FIRING +weight above 0 +\d+ at 20/);
  await running.killGroup("SIGTERM");

  configure(-1);
  const run = await tidemark("run", options);
  expect(run.code, run.stderr).toBe(0);
  expect(await events()).toEqual(["firing", "cleared"]);
});

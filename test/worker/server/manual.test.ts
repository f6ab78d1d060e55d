import { expect, test } from "vitest";
import { defineConfig, evmEvents, index, loop, table } from "../../../src/index.ts";
import { erc20Abi, SOURCE, TOKEN } from "../events/support.ts";
import { ADMIN, deploy } from "../support/deployment.ts";
import { sourceOf, tokenSeries } from "../support/evm.ts";
import { asleep } from "../support/exchange.ts";
import { routes } from "./own-route.ts";

// The tutorial's are answered with data, by its own config, in test/docs/run.test.ts.
const pages = import.meta.glob(["../../../docs/*.md", "!**/tutorial.md"], {
  eager: true,
  query: "?raw",
  import: "default",
});

const account = table(
  "account",
  (t) => ({ address: t.hex().primaryKey(), balance: t.bigint().notNull() }),
  (c) => ({ byBalance: index().on(c.balance) }),
);

/** It has each table, series and route that the manual names. */
function manualConfig() {
  const token = evmEvents({
    ...SOURCE,
    contracts: { Token: { abi: erc20Abi, address: TOKEN } },
    tables: { account },
    on: {},
    series: [{ id: "volume", event: "Token:Transfer" }],
  });
  const presets = [loop(), asleep()];
  return defineConfig({
    sources: [token, sourceOf(tokenSeries(1)), ...presets.flatMap(({ sources }) => sources)],
    plugins: presets.flatMap(({ plugins }) => plugins),
    derived: [{ id: "tvl", inputs: { supply: "supply" }, value: ({ supply }) => supply }],
    routes,
  });
}

test("every request of the manual's curl commands is answered", { tags: "slow" }, async () => {
  const commands = Object.values(pages).flatMap((page) => page.match(/^curl .*/gm) ?? []);
  expect(commands.length).toBeGreaterThan(5);
  const worker = await deploy(manualConfig());
  await worker.cycle({ steps: ["files"] });
  for (const command of commands) {
    // Nothing has been indexed, so no limit on the lag can be met.
    const [, path] = /:8787(.*)'/.exec(command.replace(/&maxLag=\w+/, ""));
    const response = await worker.fetch(path, { headers: ADMIN });
    expect(response.status, `${command}: ${await response.text()}`).toBe(200);
  }
});

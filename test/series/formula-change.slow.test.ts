// @module-tag slow
import { expect, onTestFinished, test } from "vitest";
import { configFile, onDemand, startWorker } from "../../bench/support/worker.ts";
import { DAY, nowSeconds } from "../../src/core/time.ts";
import { evm } from "../../src/index.ts";
import { simulator } from "../../src/sim/client.ts";
import { createChain } from "../../src/sim/evm/chain.ts";
import { chainFor } from "../../src/sim/evm/from-source.ts";
import { spawnSimulator } from "../../src/sim/process.ts";

const startBlock = createChain({ chainId: 1, series: [] }).blockAt(nowSeconds() - 2 * DAY);
const supply = { id: "supply", address: `0x${"1".repeat(40)}`, call: "totalSupply() view returns (uint256)" };
const source = { id: "chain", chainId: 1, rpcUrlsVar: "RPC_URLS", series: [{ ...supply, decimals: 18, startBlock }] };

const config = (fee) => `import { defineConfig, evm, sharePriceApy } from "tidemark";
  const FEE = ${fee};
  const feeOn = (amount) => amount * FEE;
  export default defineConfig({
    sources: [evm(${JSON.stringify(source)})],
    derived: [
      { id: "fees", inputs: { supply: "supply" }, value: ({ supply }) => feeOn(supply) },
      { id: "half", inputs: { supply: "supply" }, value: ({ supply }) => supply / 2 },
      sharePriceApy({ id: "apy", sharePrice: "supply", over: "1d" }),
    ],
  });`;

test("in a built Worker, a constant that one formula reaches outdates that series and no other", async () => {
  const { url, close } = await spawnSimulator();
  onTestFinished(close);
  const networks = simulator(url);
  const node = await networks.evmNode(chainFor(evm(source)));
  const dune = await networks.mount("dune", { apiKey: "the-dune-api-key", namespace: "team" }, {});
  const variables = {
    RPC_URLS: node.url,
    DUNE_API_URL: dune.url,
    DUNE_API_KEY: "the-dune-api-key",
    DUNE_NAMESPACE: "team",
  };

  async function publish(fee, steps, state) {
    await using worker = await startWorker({
      config: configFile(config(fee)),
      variables: { ...variables, ...onDemand() },
      state,
    });
    await worker.cycle({ steps });
    const lastOf = async (id) => Number((await worker.json(`/data/series.${id}.json`)).points.at(-1).value);
    expect(await lastOf("fees")).toBe((await lastOf("supply")) * fee);
    return { state: worker.state, rows: (await dune.act("tables")).tidemark_observations.rows };
  }

  const before = await publish(0.003, ["index", "files", "export-dune"]);
  const after = await publish(0.005, ["files", "export-dune"], before.state);
  const resent = after.rows.slice(before.rows.length).map(({ series_id }) => series_id);
  expect(resent.length).toBeGreaterThan(40);
  expect(new Set(resent)).toEqual(new Set(["fees"]));
}, 180_000);

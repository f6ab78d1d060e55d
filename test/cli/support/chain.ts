import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll } from "vitest";
import { simulator } from "../../../src/sim/client.ts";
import { createChain } from "../../../src/sim/evm/chain.ts";
import { startSimulator } from "../../../src/sim/server.ts";

const server = await startSimulator();
afterAll(() => server.close());

export const networks = simulator(server.url);

export const FIRST = "2026-06-01T00:00:00Z";

const blockAt = (time) => createChain({ chainId: 1, series: [] }).blockAt(Date.parse(time) / 1000);

export const SUPPLY = {
  id: "supply",
  address: "0x1000000000000000000000000000000000000001",
  call: "function totalSupply() view returns (uint256)",
  decimals: 18,
  startBlock: blockAt(FIRST),
};

export const blocksBetween = (from, to) => ({ from: blockAt(from), to: blockAt(to) });

/** Every day since FIRST is due, so the counts that tests assert come from ranges that they name. */
export const configText = (series = [SUPPLY]) => `import { defineConfig, evm } from "tidemark";
export default defineConfig({
  sources: [evm({ id: "main", chainId: 1, rpcUrlsVar: "MAIN_RPC_URLS", interval: "1d", series: ${JSON.stringify(series)} })],
});
`;

export const writeConfig = (cwd, series) => writeFileSync(join(cwd, "tidemark.config.ts"), configText(series));

export const supplyNode = (options) => networks.evmNode({ chainId: 1, series: [SUPPLY] }, options);

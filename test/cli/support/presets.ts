// The example configs of the stream presets, each with an upstream that grows when it is told to.
import lending from "../../../examples/lending.config.ts";
import { variablesFor } from "../../../src/sim/exchange/demo.ts";
import { networks } from "./chain.ts";

export function lendingNode(spec, options) {
  const [
    {
      passphrase,
      startLedger,
      contracts: [controller, pool, nft],
    },
  ] = lending.sources;
  const chain = { seed: 1, passphrase, startLedger, contracts: { controller, pool, nft } };
  return networks.mount("stellar", { ...chain, ...spec }, options);
}

export const PRESETS = {
  async lending() {
    const traffic = { perLedger: 3, accounts: 30, swingLedgers: 15 };
    const node = await lendingNode({ history: 40, traffic }, { quiet: true, pageLimit: 150 });
    const produce = () => node.act("trade", 10);
    return { config: "examples/lending.config.ts", env: { STELLAR_RPC_URLS: node.url }, produce };
  },
  async exchange() {
    const node = await networks.mount("exchange", {});
    const produce = () => node.act("run", { ticks: 2 });
    return { config: "examples/exchange.config.ts", env: await variablesFor(node), produce };
  },
};

import { type EvmConfig, evm } from "../../chains/evm/state/source.ts";
import type { Preset } from "../../config.ts";
import { loopLayout } from "./dune.ts";
import { marketFile } from "./market-file.ts";
import type { ListedMarket, LoopPlugin } from "./market-list.ts";
import { metaFile } from "./meta-file.ts";
import { type Market, parseRegistry, type RegistryConfig } from "./registry.ts";
import { LOOP_REGISTRY } from "./registry-data.ts";
import { loopRoutes } from "./routes.ts";
import { seriesOf } from "./series.ts";
import { loopVerifier } from "./verify.ts";

export interface LoopOptions extends Pick<EvmConfig, "interval" | "maxLag" | "finality"> {
  /** Chains, markets and vaults. By default, `LOOP_REGISTRY`. */
  registry?: RegistryConfig;
}

function listed(market: Market): ListedMarket {
  const { id, name, chain, vaults } = market;
  return { id, name, source: chain, vaults: vaults.length, series: seriesOf(market).length };
}

/**
 * Loop Protocol: one EVM source for each chain with a market, the market files, and `/api/markets`.
 *
 * @example
 * export default defineConfig(loop({ maxLag: "2h" }));
 */
export function loop({ registry: input = LOOP_REGISTRY, ...sampling }: LoopOptions = {}): Preset {
  const { chains, markets } = parseRegistry(input);
  const registry = { markets, chains: chains.filter(({ id }) => markets.some((market) => market.chain === id)) };
  const sources = registry.chains.map(({ id, chainId, rpcUrlsVar, multicall3, minBlockSpacing }) => {
    const series = markets
      .filter(({ chain }) => chain === id)
      .flatMap(seriesOf)
      .map(({ config }) => config);
    return evm({ id, chainId, rpcUrlsVar, multicall: multicall3, minBlockSpacing, series, ...sampling });
  });
  const marketList = markets.map(listed);
  const plugin: LoopPlugin = {
    page: "loop",
    markets: marketList,
    files: [...markets.map(marketFile), metaFile(registry)],
    routes: (api) => loopRoutes(api, registry, marketList),
    dune: (series) => loopLayout(registry, series),
    verifier: {
      ...loopVerifier(registry, sources),
      summary(verified) {
        const count = markets.filter(({ chain }) => verified.includes(chain)).length;
        return count > 0 ? `${count} market${count === 1 ? "" : "s"}` : undefined;
      },
    },
  };
  return { sources, plugins: [plugin] };
}

// What a config file imports. It loads in Node as well as in a Worker.

export { erc20Abi, parseAbi, parseAbiItem } from "viem";
export { reconcile } from "./chains/evm/events/checks/reconcile.ts";
export type { EvmEventsConfig } from "./chains/evm/events/config.ts";
export { factory } from "./chains/evm/events/factory.ts";
export { type EvmEventsSource, evmEvents } from "./chains/evm/events/source.ts";
export type { SeriesConfig } from "./chains/evm/state/series.ts";
export { type EvmConfig, evm } from "./chains/evm/state/source.ts";
export { type Config, defineConfig, type Plugin } from "./config.ts";
export type { AlertConfig } from "./exports/alerts/config.ts";
export { loop } from "./presets/loop/preset.ts";
export type { RegistryConfig } from "./presets/loop/registry.ts";
export { LOOP_REGISTRY } from "./presets/loop/registry-data.ts";
export { requireToken } from "./server/auth.ts";
export type { Api, ApiContext, ApiEnv } from "./server/context.ts";
export { ApiError } from "./server/errors.ts";
export { paginate } from "./server/paging.ts";
export { readSeries } from "./server/read-series.ts";
export { exactSum } from "./server/tables/exact-sum.ts";
export { index, primaryKey } from "./store/user-tables/indexes.ts";
export { type TableInsert, type TableKey, type TableRow, table } from "./store/user-tables/table.ts";
export type { DerivedConfig } from "./sync/series/derived.ts";
export { sharePriceApy, uniswapV2Price, uniswapV3Price } from "./sync/series/helpers.ts";
export { defineList } from "./sync/stream/list.ts";

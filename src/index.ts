// What a config file imports. It loads in Node as well as in a Worker.
export { type Config, defineConfig, type Plugin } from "./config.ts";
export { loop } from "./protocols/loop/preset.ts";
export type { RegistryConfig } from "./protocols/loop/registry.ts";
export { LOOP_REGISTRY } from "./protocols/loop/registry-data.ts";
export type { SeriesConfig } from "./sources/evm/series.ts";
export { type EvmConfig, evm } from "./sources/evm/source.ts";

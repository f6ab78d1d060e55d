import { marketFigures, vaultFigures } from "../../src/presets/loop/metrics.ts";
import { parseRegistry } from "../../src/presets/loop/registry.ts";
import { LOOP_REGISTRY } from "../../src/presets/loop/registry-data.ts";
import { seriesOf } from "../../src/presets/loop/series.ts";
import { scaled } from "../../src/sync/grid/reading.ts";

const decimals = new Map(
  parseRegistry(LOOP_REGISTRY)
    .markets.flatMap(seriesOf)
    .map(({ config }) => [config.id, config.decimals]),
);

/** Reads raw integers, by metric, at the decimals that the preset gives an entity such as `eth.pool`. */
export const rawReader = (entity, raw) => (metric) =>
  raw[metric] === undefined ? null : Number(scaled(String(raw[metric]), decimals.get(`${entity}.${metric}`)));

const reader = (values) => (metric) => values[metric] ?? null;

export const vaultRow = (day, values) => ({ day, ...vaultFigures(reader({ liquidation_ratio: 1.1, ...values })) });

export const marketRow = (day, pool, staking = {}, vaults = []) => ({
  day,
  ...marketFigures(reader(pool), reader(staking), vaults),
});

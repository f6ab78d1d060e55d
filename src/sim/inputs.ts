import { isEvmEvents } from "../chains/evm/events/source.ts";
import type { Source } from "../runtime/source.ts";
import { isGrid } from "../sync/grid/series.ts";
import { planFlows } from "./evm/logs/plan.ts";
import { isSoroban } from "./stellar/is-soroban.ts";

/** The parts of a config from which the simulated values are made. Data stays valid while none of them is removed. */
export function simulationInputs(sources: readonly Source[]): string[] {
  const inputs = sources.flatMap((source) => [
    `${source.id} ${source.identity}`,
    ...(isGrid(source) ? source.series.map(({ coverageKey, decimals }) => `${coverageKey} ${decimals}`) : []),
  ]);
  // Stellar sources may share a network, so a change to any of them changes the history of all.
  const stellar = sources.filter(isSoroban).map(({ startLedger, contracts }) => `${startLedger} ${contracts}`);
  // So may events sources, and every kind of transaction moves the others within their blocks.
  const flows = planFlows(sources.filter(isEvmEvents).map(({ eventsConfig }) => eventsConfig));
  return [
    ...inputs,
    ...(stellar.length > 0 ? [stellar.join()] : []),
    ...(flows.length > 0 ? [JSON.stringify(flows)] : []),
  ];
}

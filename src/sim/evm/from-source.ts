import type { EvmSource } from "../../chains/evm/state/source.ts";
import { loopContracts } from "./loop/contracts.ts";
import type { ChainSpec } from "./spec.ts";

/** A chain on which the source's contracts exist and answer. */
export function chainFor({ chainId, series }: EvmSource, more: Partial<ChainSpec> = {}): ChainSpec {
  const withoutCode = [...Map.groupBy(series, ({ contract }) => contract)]
    .filter(([, own]) => own.every(({ request }) => request.reads === "balance"))
    .map(([address]) => ({ address, precompile: true }));
  return {
    chainId,
    series: series.map(({ id, contract, signature, request, decimals, startBlock }) => ({
      id,
      address: contract,
      call: signature,
      args: request.args,
      decimals,
      startBlock: startBlock ?? undefined,
    })),
    contracts: [...withoutCode, ...loopContracts({ series })],
    ...more,
  };
}

/** What Loop's contracts answer besides their series: the facts that `registry verify` asks for. */
import { encodeAbiParameters, toFunctionSelector } from "viem";
import type { EvmSource } from "../../../chains/evm/state/source.ts";
import { type Market, parseRegistry } from "../../../presets/loop/registry.ts";
import { LOOP_REGISTRY } from "../../../presets/loop/registry-data.ts";
import type { SimContract } from "../spec.ts";

const answer = (name: string, type: string, value: unknown) => ({
  [toFunctionSelector(`${name}()`)]: encodeAbiParameters([{ type }], [value]),
});

const token = ({ address, decimals, symbol }: Market["underlying"], more = {}): SimContract => ({
  address,
  answers: { ...answer("decimals", "uint8", decimals), ...answer("symbol", "string", symbol), ...more },
});

function contractsOf({ underlying, pool, staking, locker, vaults, flashLenders }: Market): SimContract[] {
  const borrowers = [...flashLenders, ...vaults.filter((vault) => vault.creditManager).map(({ address }) => address)];
  return [
    token(underlying),
    token(pool, {
      ...answer("asset", "address", underlying.address),
      ...answer("creditManagers", "address[]", borrowers),
    }),
    ...(staking ? [token(staking, answer("asset", "address", pool.address))] : []),
    ...(locker ? [{ ...locker, answers: answer("token", "address", pool.address) }] : []),
    ...vaults.flatMap(({ address, collateral }) => [
      token(collateral),
      {
        address,
        answers: { ...answer("token", "address", collateral.address), ...answer("pool", "address", pool.address) },
      },
    ]),
  ];
}

/** The contracts of the markets whose pools the source reads: none, for another protocol. */
export function loopContracts({ series }: Pick<EvmSource, "series">): SimContract[] {
  const read = new Set(series.map(({ contract }) => contract));
  return parseRegistry(LOOP_REGISTRY)
    .markets.filter(({ pool }) => read.has(pool.address))
    .flatMap(contractsOf);
}

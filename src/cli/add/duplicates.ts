// Keeps `add` from putting into the config what it has already.
import { type AbiEvent, type Address, isAddressEqual, toEventSignature } from "viem";
import { isEvm, isEvmEvents, type SeriesConfig, seriesSchema } from "../../chains/evm/inspect.ts";
import { buildCatalogue } from "../../sync/series/catalogue.ts";
import { UsageError } from "../errors.ts";
import type { Target } from "./target.ts";

/** The id under which the config reads the same number on the same chain, if it does. */
export function alreadySampledAs({ sources, source }: Target, series: SeriesConfig): string | undefined {
  const { key } = seriesSchema.parse(series);
  const onChain = sources.filter(isEvm).filter(({ chainId }) => chainId === source.chainId);
  return onChain.flatMap(({ series }) => series).find((one) => one.key === key)?.id;
}

export function refuseTakenIds({ file, config, sources }: Target, ids: readonly string[]): void {
  const taken = new Set([...buildCatalogue({ ...config, sources }).keys()].map((id) => id.toLowerCase()));
  const id = ids.find((id) => taken.has(id.toLowerCase()));
  if (id) throw new UsageError(`${file} has another series ${id} already. Choose a prefix with --name.`);
}

export function refuseIndexedEvents({ file, sources, source }: Target, address: Address, events: readonly AbiEvent[]) {
  for (const { eventsConfig } of sources.filter(isEvmEvents)) {
    const indexed = eventsConfig.subscriptions
      .filter(({ filters }) =>
        filters.some(
          ({ addresses }) => Array.isArray(addresses) && addresses.some((one) => isAddressEqual(one, address)),
        ),
      )
      .map(({ event }) => toEventSignature(event));
    if (eventsConfig.chainId === source.chainId && events.every((event) => indexed.includes(toEventSignature(event)))) {
      throw new UsageError(`${file} has these events of ${address} already, in the source "${eventsConfig.id}".`);
    }
  }
}

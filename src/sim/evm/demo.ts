import { isEvm } from "../../chains/evm/state/source.ts";
import type { Demo } from "../client.ts";
import { chainFor } from "./from-source.ts";

export const demo: Demo = async (networks, sources) => {
  const endpoints = sources.filter(isEvm).map(async (source) => {
    const { url } = await networks.evmNode(chainFor(source));
    return source.endpointVariables.map((name) => [name, url]);
  });
  return Object.fromEntries((await Promise.all(endpoints)).flat());
};

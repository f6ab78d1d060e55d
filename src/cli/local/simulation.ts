import { pickBy } from "es-toolkit";
import type { Config } from "../../config.ts";
import { isSecretName } from "../../engine/secrets.ts";
import type { Source } from "../../engine/source.ts";
import { type SimulatorClient, simulator } from "../../sim/client.ts";
import { chainFor } from "../../sim/evm/from-source.ts";
import { spawnSimulator } from "../../sim/process.ts";
import { isEvm } from "../../sources/evm/source.ts";

type Variables = Record<string, string>;

export interface Simulation {
  variables: Variables;
  stop(): Promise<void>;
}

/** The tokens that guard our own routes. Every other secret leads to an outside service. */
const OWN_TOKENS = ["ADMIN_TOKEN", "READ_TOKEN"];

export function hasEndpoint({ sources }: Config, variables: Variables): boolean {
  return sources.some(({ endpointVariables }) => endpointVariables.some((name) => variables[name]));
}

async function simulate(networks: SimulatorClient, source: Source): Promise<Variables> {
  if (!isEvm(source)) return {};
  const { url } = await networks.evmNode(chainFor(source));
  return Object.fromEntries(source.endpointVariables.map((name) => [name, url]));
}

/** Starts a simulated network for each source, and gives the variables that point the Worker at them alone. */
export async function startSimulation({ sources }: Config, variables: Variables): Promise<Simulation> {
  const { url, close } = await spawnSimulator();
  const endpoints = await Promise.all(sources.map((source) => simulate(simulator(url), source)));
  const harmless = pickBy(variables, (_, name) => !isSecretName(name) || OWN_TOKENS.includes(name));
  return { variables: Object.assign(harmless, ...endpoints, { SIMULATED: "true" }), stop: close };
}

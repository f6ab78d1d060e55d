import { pickBy } from "es-toolkit";
import type { Config } from "../../config.ts";
import { isSecretName } from "../../core/secrets.ts";
import type { Variables } from "../../core/settings.ts";
import { type Demo, simulator } from "../../sim/client.ts";
import { spawnSimulator } from "../../sim/process.ts";
import { prepareFolder } from "./simulated-state.ts";
import { endpointVariablesOf } from "./variables.ts";

export interface Simulation {
  variables: Variables;
  stop(): Promise<void>;
}

/** The folder of `src/sim` that plays a source, by the first word of its identity. */
const SIMULATORS: Record<string, string> = {
  evm: "evm",
  stellar: "stellar",
  canton: "exchange",
  wal: "exchange",
};

/** The tokens that guard our own routes. Every other secret leads to an outside service. */
const OWN_TOKENS = ["ADMIN_TOKEN", "READ_TOKEN"];

/** Starts a simulated network for each source, and gives the variables that point the Worker at them alone. */
export async function startSimulation({ sources }: Config, variables: Variables, folder: string): Promise<Simulation> {
  const kinds = new Set(sources.flatMap(({ identity }) => SIMULATORS[identity.replace(/:.*/s, "")] ?? []));
  prepareFolder(folder, sources);
  const loading = [...kinds].map((kind): Promise<{ demo: Demo }> => import(`../../sim/${kind}/demo.ts`));
  const [{ url, close }, demos] = await Promise.all([spawnSimulator(), Promise.all(loading)]);
  const endpoints = await Promise.all(demos.map(({ demo }) => demo(simulator(url), sources, folder)));

  const realEndpoints = new Set(endpointVariablesOf(sources));
  const withoutSecrets = pickBy(
    variables,
    (_, name) =>
      OWN_TOKENS.includes(name) || !(isSecretName(name) || realEndpoints.has(name) || name.includes("_OAUTH_")),
  );
  return { variables: Object.assign(withoutSecrets, ...endpoints), stop: close };
}

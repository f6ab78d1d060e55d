import { mapValues, pickBy } from "es-toolkit";
import type { Config } from "../../config.ts";
import { textVariables, type Variables } from "../../core/settings.ts";
import { UsageError } from "../errors.ts";
import { type WorkerDefinition, wranglerFile } from "./project.ts";

/** The name that wrangler reads too: https://developers.cloudflare.com/hyperdrive/configuration/local-development/ */
const localUrlVariable = (binding: string): string => `CLOUDFLARE_HYPERDRIVE_LOCAL_CONNECTION_STRING_${binding}`;

/**
 * What a local Worker needs in order to reach the config's store. Hyperdrive runs only on Cloudflare, so its binding
 * becomes a variable of the same shape. Simulated data stays in a local D1, which the wrangler config need not have.
 */
export function bindStore(worker: WorkerDefinition, { store }: Config, variables: Variables, simulated: boolean) {
  const hyperdrives = mapValues(
    (worker.options.hyperdrives ?? {}) as Record<string, string>,
    (url, binding) => textVariables(variables)[localUrlVariable(binding)] ?? url,
  );
  const own = store?.hyperdrive ?? "";
  const options = {
    ...worker.options,
    hyperdrives: pickBy(hyperdrives, (url, binding) => url !== "" && binding !== own) as Record<string, string>,
    ...(store && simulated && { d1Databases: { DB: "DB" } }),
  };
  if (!own || simulated) return { worker: { ...worker, options }, variables };

  const connectionString = hyperdrives[own];
  if (!connectionString) {
    throw new UsageError(
      `${own} leads to no database on this machine. Bind it in ${wranglerFile()}, and set ${localUrlVariable(own)} in .env.`,
    );
  }
  return { worker: { ...worker, options }, variables: { ...variables, [own]: { connectionString } } };
}
